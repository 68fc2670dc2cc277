"""What the `backward` of a custom `Function` returns and writes, and what hooks do."""

import pytest

from snippets import check, check_fix, findings_for, judged, offered


def program(body, arguments, parameters="ctx, *inputs", decorator="staticmethod"):
    return f"""
        #- use leaves
        class Custom(torch.autograd.Function):
            @staticmethod
            def forward({parameters}):
                return a.detach() * 2
            @staticmethod
            {"" if decorator == "staticmethod" else f"@{decorator}"}
            def backward(ctx, gradient):
{body}
        Custom.apply({arguments}).sum().backward()
    """


def returning(wrong, right=None):
    lines = f"      -         return {wrong}  # error: wrong-gradient-count"
    return f"{lines}\n      +         return {right}" if right else lines.replace("-", " ", 1)


@pytest.mark.parametrize(
    "arguments, wrong, right",
    [
        ("a, 2", "gradient", "gradient, None"),
        ("a, constant, True", "(gradient * 2,)", "(gradient * 2, None, None,)"),
        ("a, b, 'mean'", "gradient, -gradient", "gradient, -gradient, None"),
        ("2, a", "gradient", "None, gradient"),
        ("2, a", "gradient, None", "None, gradient"),
        ("a, 2, b", "gradient, -gradient", "gradient, None, -gradient"),
        ("a, None", "[gradient, None]", "(gradient, None)"),
    ],
)
def test_a_none_is_put_in_its_place(arguments, wrong, right):
    checked = check_fix(program(returning(wrong, right), arguments), safe=False)
    assert checked.corrected.names["a"].grad.any()


@pytest.mark.parametrize(
    "arguments, wrong",
    [("a, b", "gradient"), ("a", "gradient, gradient"), ("a, 2", "None"), ("*[a, b]", "gradient")],
)
def test_no_fix_leaves_an_input_without_its_gradient(arguments, wrong):
    assert not offered(program(returning(wrong), arguments))


@pytest.mark.parametrize(
    "arguments, returned",
    [
        ("a", "gradient, None, None"),
        ("a, 2, 3", "(gradient,) + (None,) * 2"),
        ("a, 2, 3", "gradient, *[None] * 2"),
        ("a, b, 2", "tuple(gradient if needed else None for needed in ctx.needs_input_grad)"),
        ("a, constant", "gradient, gradient"),
    ],
)
def test_right_counts(arguments, returned):
    check(program(f"                return {returned}", arguments))


def test_an_extension_may_return_a_tuple():
    check(
        program("                return kernel(gradient)", "a, 2"),
        unseen="def kernel(gradient): return gradient, None",
    )


@pytest.mark.parametrize(
    "decorator",
    ["torch.autograd.function.once_differentiable", "torch.amp.custom_bwd(device_type='cpu')"],
)
def test_decorators_of_torch_leave_the_count(decorator):
    text = program(returning("gradient", "gradient, None"), "a, 2", decorator=decorator)
    forward = "@torch.amp.custom_fwd(device_type='cpu')\n            def forward"
    check(text.replace("def forward", forward))


def test_a_default_counts_only_beside_setup_context():
    check(program("                return gradient", "a", "ctx, value, factor=2"))
    check("""
        #- use leaves
        class Custom(torch.autograd.Function):
            @staticmethod
            def forward(value, factor=2):
                return value * factor
            @staticmethod
            def setup_context(ctx, inputs, output):
                ctx.factor = inputs[1]
            @staticmethod
            def backward(ctx, gradient):
      -         return gradient * ctx.factor  # error: wrong-gradient-count
      +         return gradient * ctx.factor, None
        Custom.apply(a).sum().backward()
    """)


def test_the_return_that_runs_is_the_culprit():
    check("""
        #- use leaves
        class Custom(torch.autograd.Function):
            @staticmethod
            def forward(ctx, value, clips):
                ctx.clips = clips
                return value.sign()
            @staticmethod
            def backward(ctx, gradient):
                if ctx.clips:
                    return gradient.clamp(-1, 1)
                return gradient  # error: wrong-gradient-count
        Custom.apply(a, False).sum().backward()
    """)


def test_a_function_that_no_gradient_passes_is_not_checked():
    check("""
        #- use leaves
        class Custom(torch.autograd.Function):
            @staticmethod
            def forward(ctx, value, factor):
                return value * factor
            @staticmethod
            def backward(ctx, gradient):
                return gradient
        (Custom.apply(constant, 2) * a).sum().backward()
    """)


def test_none_for_an_input_cuts_its_gradient():
    check("""
        #- use leaves
        class Scale(torch.autograd.Function):
            @staticmethod
            def forward(ctx, value, factor):
                return value * factor
            @staticmethod
            def backward(ctx, gradient):
      -         return gradient, None
      +         return gradient, gradient
        torch.autograd.grad(Scale.apply(a, b).sum(), b)  # error: unused-grad-input
    """)


def test_a_backward_writes_what_an_earlier_operation_saved():
    check("""
        #- use leaves
        class Square(torch.autograd.Function):
            @staticmethod
            def forward(ctx, value):
                ctx.save_for_backward(value)
                return value * value
            @staticmethod
            def backward(ctx, gradient):
                [value] = ctx.saved_tensors
      -         return value.mul_(2) * gradient  # error: saved-tensor-modified
      +         return value.mul(2) * gradient
        Square.apply(a.tanh()).sum().backward()
    """)


def test_a_hook_writes_what_an_earlier_operation_saved():
    check("""
        #- use leaves
        first = a.tanh()
        second = first + b
        def rescale(gradient):
      -     first.mul_(0.5)  # error: saved-tensor-modified
      +     b.mul_(0.5)
        second.register_hook(rescale)
        second.sum().backward()
    """)


def test_a_hook_may_write_what_is_no_longer_needed():
    check("""
        #- use leaves
        first = a + 1
        second = first.tanh()
        first.register_hook(lambda gradient: second.zero_())
        second.sum().backward()
    """)


@pytest.mark.parametrize("call", ["register_hook(print)", "retain_grad()"])
def test_a_forward_that_hooks_a_gradient_also_runs_in_validation(call):
    check_fix(
        f"""
        #- use training
        def forward(batch):
            hidden = model[0](batch)
      -     hidden.{call}  # error: missing-gradient
      +     if hidden.requires_grad:
      +         hidden.{call}
            return model[2](hidden)
        forward(x).sum().backward()
        with torch.no_grad():
            forward(x)
        """,
        safe=False,
    )


def test_a_hook_that_never_has_a_graph_is_one_finding_on_the_cut():
    check("""
        #- use training
      - with torch.no_grad():  # error: missing-gradient
      + with torch.enable_grad():
            hidden = model[0](x)
            hidden.register_hook(print)
            model[2](hidden).sum().backward()
    """)


@pytest.mark.parametrize(
    "parameters, returned, is_wrong",
    [
        ("value, factor", "gradient * ctx.factor", True),
        ("value, factor", "gradient * ctx.factor, None", False),
        ("value, factor", "both(gradient)", False),
        ("value, factor=2", "gradient * ctx.factor", False),
    ],
)
def test_a_function_that_nothing_in_sight_applies(parameters, returned, is_wrong):
    program = f"""
        class Scale(torch.autograd.Function):
            @staticmethod
            def forward(ctx, {parameters}):
                ctx.factor = factor
                return value * factor
            @staticmethod
            def backward(ctx, gradient):
                return {returned}
    """
    assert [each.rule for each in findings_for(program)] == ["wrong-gradient-count"] * is_wrong
    factor = "" if "=" in parameters else ", 2"
    use = f"""
        def both(gradient): return gradient, None
        Scale.apply(torch.rand(3, requires_grad=True){factor}).sum().backward()
    """
    assert set(judged(program + use)) == {"wrong-gradient-count" if is_wrong else None}


BEHIND_A_NONE = """
    #- use leaves
    class Scaled(torch.autograd.Function):
        @staticmethod
        def forward(ctx, values, scale):
            return values * scale
        @staticmethod
        def backward(ctx, gradient):
            return gradient, None
"""


def test_a_graph_that_gets_no_gradient_is_freed_all_the_same():
    check(f"""{BEHIND_A_NONE}
  - scale = b.exp()  # error: backward-twice
  + scale = b.exp().detach()
    for _ in range(2):
        Scaled.apply(a, scale).sum().backward()
    """)


def test_and_what_it_saved_is_checked():
    check(f"""{BEHIND_A_NONE}
    scale = b.exp()
  - scale += 1  # error: saved-tensor-modified
  + scale = scale + 1
    Scaled.apply(a, scale).sum().backward()
    """)


def test_unless_unseen_code_may_have_detached_it():
    check(
        f"""{BEHIND_A_NONE}
    scale = b.exp()
    finish(scale)
    for _ in range(2):
        Scaled.apply(a, scale).sum().backward()
    """,
        unseen="finish = torch.Tensor.detach_",
    )
