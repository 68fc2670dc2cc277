"""Gradients that are `None` where they are used."""

import pytest

from snippets import check, check_fix, findings_for, offered


@pytest.mark.parametrize(
    "use",
    [
        "a.grad.data",
        "a.grad[0]",
        "0.1 * a.grad",
        "b - a.grad",
        "-a.grad",
        "a.grad > 0",
        "torch.sign(a.grad)",
        "constant.add_(a.grad, alpha=0.1)",
        "torch.stack([constant, a.grad])",
        "float(input.__name__ == '') * a.grad",
        "a.grad *= 2",
        "a.grad[0] = 0",
    ],
)
def test_each_kind_of_use(use):
    check(f"""
        #- use leaves
      + a.sum().backward()
        {use}  # error: missing-gradient
    """)


@pytest.mark.parametrize(
    "use",
    [
        "print(a.grad, f'{a.grad}', str(a.grad))",
        "if a.grad is not None: a.grad.zero_()",
        "if a.grad != None: a.grad.zero_()",
        "if not a.grad == None: a.grad.zero_()",
        "if None is not a.grad: a.grad.zero_()",
        "if None not in [a.grad]: a.grad.zero_()",
        "if torch.is_tensor(a.grad): a.grad.zero_()",
        "if isinstance(a.grad, torch.Tensor): a.grad.zero_()",
        "if not isinstance(a.grad, type(None)): a.grad.zero_()",
        "if type(a.grad) is not type(None): a.grad.zero_()",
        "if type(a.grad) == torch.Tensor: a.grad.zero_()",
        "if hasattr(a.grad, 'data'): a.grad.data.zero_()",
        "if getattr(a, 'grad', None) is not None: a.grad.zero_()",
        "a.grad is None or a.grad.zero_()",
        "[g.norm() for g in filter(None, [a.grad])]",
        "[p.grad.norm() for p in filter(lambda p: p.grad is not None, [a])]",
        "size = 0 if a.grad is None else a.grad.norm()",
        "b.grad = a.grad",
        "torch.clamp(constant, a.grad, constant)",
    ],
)
def test_what_takes_none(use):
    check(f"#- use leaves\n{use}")


@pytest.mark.parametrize("handler", ["", " AttributeError", " Exception"])
def test_a_handler_expects_it(handler):
    check(f"""
        #- use leaves
        try:
            a.grad.zero_()
        except{handler}:
            pass
    """)


def test_it_is_followed_through_names_and_calls():
    checked = check("""
        #- use training
        def gradients(module):
            return {name: p.grad for name, p in module.named_parameters()}  # error: missing-gradient
        model(x).sum().backward()
      - optimizer.zero_grad()
        found = gradients(model)
        total = sum(gradient.norm() for gradient in found.values())
    """)  # noqa: E501
    assert "has cleared it" in checked.message


def test_zeros_are_no_none():
    check("""
        #- use training
        model(x).sum().backward()
        optimizer.zero_grad(set_to_none=False)
        model[0].weight.grad.norm()
    """)


def test_a_guard_would_only_hide_a_read_after_clearing():
    assert not offered("""
        #- use training
        for batch in batches:
            model(batch).sum().backward()
            optimizer.step()
            optimizer.zero_grad()
            for parameter in model.parameters():
                print(parameter.grad.norm())  # error: missing-gradient
    """)


def test_zeroing_before_the_first_backward():
    check_fix(
        """
        #- use leaves
        for _ in range(3):
      -     a.grad.data.zero_()  # error: missing-gradient
      +     if a.grad is not None:
      +         a.grad.data.zero_()
            a.square().sum().backward()
            a.data -= 0.1 * a.grad
        """,
        safe=False,
    )


def test_zeroing_from_the_second_iteration_on():
    check("""
        #- use leaves
        for step in range(300):
            if step > 0:
                a.grad.zero_()
            a.square().sum().backward()
    """)


def test_an_activation_is_retained():
    check_fix(
        """
        #- use training
        hidden = model[0](x)
      + hidden.retain_grad()
        model[2](hidden).sum().backward()
        weights = hidden.grad.mean(0)  # error: missing-gradient
        """,
        safe=False,
    )


@pytest.mark.parametrize(
    "backward",
    [
        "loss.backward(inputs=[hidden])",
        "hidden.register_hook(lambda g: setattr(hidden, 'grad', g)); loss.backward()",
        "keep(hidden); loss.backward()",
    ],
)
def test_other_ways_to_fill_the_gradient_of_an_activation(backward):
    check(
        f"""
        #- use training
        hidden = model[0](x)
        loss = model[2](hidden).sum()
        {backward}
        hidden.grad.mean(0)
        """,
        unseen="def keep(tensor): tensor.retain_grad()",
    )


def test_an_update_replaces_the_leaf():
    check_fix(
        """
        #- use leaves
        for _ in range(3):
            a.square().sum().backward()
      -     a = a - 0.1 * a.grad  # error: missing-gradient
      +     a = (a - 0.1 * a.grad).detach().requires_grad_()
        """,
        safe=False,
    )


def test_an_attack_of_several_steps_is_one_finding():
    check_fix(
        """
        #- use training
        attacked = x.clone().requires_grad_()
        for _ in range(4):
            model(attacked).sum().backward()
            attacked = attacked + 0.1 * attacked.grad.sign()
      -     attacked = attacked.clamp(0, 1)  # error: missing-gradient
      +     attacked = attacked.clamp(0, 1).detach().requires_grad_()
        """,
        safe=False,
    )


def test_unseen_data_hides_no_gradient():
    check(
        """
        #- use training
        from loaders import load
        for batch in load():
            model(batch).sum().backward()
      -     optimizer.zero_grad()
            print(model[0].weight.grad.norm())  # error: missing-gradient
        """,
        unseen="""
        import sys, types
        sys.modules["loaders"] = types.SimpleNamespace(load=lambda: torch.rand(2, 2, 4))
        """,
    )


def test_an_update_under_no_grad_gives_a_tensor_that_needs_none():
    check("""
        #- use leaves
        a.square().sum().backward()
        with torch.no_grad():
      -     a = a - 0.1 * a.grad
      +     a -= 0.1 * a.grad
        a.grad.zero_()  # error: missing-gradient
    """)


def test_asking_a_computed_tensor_for_gradients_does_nothing():
    check_fix(
        """
        #- use training
        noise = torch.zeros(2, 4, requires_grad=True)
        attacked = x + noise
      - attacked.requires_grad_()  # error: missing-gradient
      + attacked = attacked.detach().requires_grad_()
        model(attacked).sum().backward()
        step = attacked.grad.sign()
        """,
        safe=False,
    )


def test_a_leaf_that_is_moved_to_a_gpu():
    program = """
        device = "cuda" if torch.cuda.is_available() else "cpu"
        image = torch.rand(4, requires_grad=True).to(device)
        image.sum().backward()
        saliency = image.grad.abs()
    """
    [finding] = findings_for(program)
    assert finding.assumptions == ("a GPU is available",)
    assert finding.culprit.span.text.endswith(".to(device)")
    assert findings_for(program, "device = 'cpu'") == []


def test_an_input_that_needs_no_gradients():
    check("""
        #- use training
      + x.requires_grad = True
        model(x).sum().backward()
        saliency = x.grad.abs()  # error: missing-gradient
    """)


def test_gradients_are_asked_for_after_the_forward():
    check("""
        #- use training
      + x.requires_grad = True
        loss = model(x).sum()
      - x.requires_grad = True  # error: missing-gradient
        loss.backward()
        saliency = x.grad.abs()
    """)


def test_a_cut_is_the_culprit():
    check_fix(
        """
        #- use training
        x = x.clone().requires_grad_()
      - scores = model(x.detach())  # error: missing-gradient
      + scores = model(x)
        scores.sum().backward()
        saliency = x.grad.abs()
        """,
        safe=False,
    )


@pytest.mark.parametrize(
    "change, loss",
    [("model[0].requires_grad_(False)", "model(x)"), ("pass", "model[0](x)")],
    ids=["frozen", "unused"],
)
def test_a_loop_over_all_parameters(change, loss):
    check_fix(
        f"""
        #- use training
        {change}
        {loss}.sum().backward()
        for parameter in model.parameters():
      -     parameter.data -= 0.1 * parameter.grad  # error: missing-gradient
      +     if parameter.grad is not None:
      +         parameter.data -= 0.1 * parameter.grad
        """,
        safe=False,
    )


@pytest.mark.parametrize("test", ["not parameter.requires_grad", "is_frozen(name)", "'0' in name"])
def test_a_loop_that_leaves_the_frozen_out(test):
    check(
        f"""
        #- use training
        model[0].requires_grad_(False)
        model(x).sum().backward()
        for name, parameter in model.named_parameters():
            if {test}:
                continue
            parameter.grad.norm()
        """,
        unseen="def is_frozen(name): return '0' in name",
    )


def test_an_unused_input_gives_none():
    check_fix(
        """
        #- use leaves
      - found = torch.autograd.grad(a.sum(), [a, b], allow_unused=True)  # error: missing-gradient
      + found = torch.autograd.grad(a.sum(), [a, b], allow_unused=True, materialize_grads=True)
        flat = torch.cat([gradient.flatten() for gradient in found])
        """,
        safe=False,
    )


def test_grad_fills_no_attribute():
    check("""
        #- use leaves
      - torch.autograd.grad(a.sum(), a)
      + a.sum().backward()
        a.grad.norm()  # error: missing-gradient
    """)


@pytest.mark.parametrize(
    "unseen", ["fit(model, x)", "fit_loss(model(x).sum())", "engine.backward(model(x).sum())"]
)
def test_unseen_code_may_run_a_backward(unseen):
    check(
        f"#- use training\n{unseen}\nmodel[0].weight.grad.norm()",
        unseen="""
        import types
        def fit(model, x): model(x).sum().backward()
        def fit_loss(loss): loss.backward()
        engine = types.SimpleNamespace(backward=fit_loss)
        """,
    )


def test_a_function_whose_caller_may_have_run_a_backward():
    check("""
        #- use training
        def step():
            for parameter in model.parameters():
                parameter.data.add_(parameter.grad, alpha=-0.1)
    """)


def test_a_network_that_we_cannot_see_into():
    check(
        """
        network = build()
        weights = list(network.parameters())
        network.encode(torch.rand(4)).sum().backward()
        print(weights[0].grad.norm())
        """,
        unseen="""
        def build():
            layer = nn.Linear(4, 4)
            layer.encode = layer.forward
            return layer
        """,
    )


@pytest.mark.parametrize(
    "layer",
    [
        "nn.TransformerEncoder(template, 2, nn.LayerNorm(4))",
        "nn.TransformerEncoderLayer(4, 2, 8, activation=nn.PReLU())",
    ],
)
def test_a_composite_layer_uses_its_parts_but_not_its_template(layer):
    check(f"""
        template = nn.TransformerEncoderLayer(4, 2, 8)
        layer = {layer}
        layer(torch.rand(3, 4)).sum().backward()
      - for parameter in template.parameters():
      + for parameter in layer.parameters():
            print(parameter.grad.norm())  # error: missing-gradient
    """)


@pytest.mark.parametrize(
    "filling",
    [
        "a.sum().backward(); a = copy.deepcopy(a)",
        "a.sum().backward(); a = copy.copy(a); a.grad = constant",
        "a._grad = constant",
        "a.grad = pickle.loads(pickle.dumps(constant))",
        "a.grad = torch.from_numpy(constant.numpy())",
        "a.sum().backward(); torch.optim.SGD([a]).zero_grad(set_to_none=bool(os.getenv('NONE')))",
        "a.sum().backward(); torch.optim.SGD([a]).zero_grad(len(os.sep) > 1)",
        "checkpoint(lambda v: v * a, b, use_reentrant=True).sum().backward()",
        "list(map(torch.Tensor.backward, [a.sum()]))",
    ],
)
def test_other_ways_to_have_a_gradient(filling):
    check(f"""
        import copy, os, pickle
        from torch.utils.checkpoint import checkpoint
        #- use leaves
        {filling}
        print(a.grad.norm())
    """)


def test_an_imported_file_may_have_run_a_backward():
    check("""
        from training import model
        print(model[0].weight.grad.norm())
        #- file training.py
        #- use training
        for batch in batches:
            loss = model(batch).sum()
            loss.backward()
    """)


def test_a_backward_that_is_asked_for_an_input_without_a_graph():
    checked = check("""
        #- use training
        goal = model(x).detach()  # error: missing-gradient
        (model(x) - goal).sum().backward(inputs=[goal])
    """)
    assert "is asked for the gradient of a tensor that needs no gradients" in checked.message
