"""`torch.func`: what its transforms refuse, and what their results depend on."""

import pytest

from snippets import check, check_fix, judged

TRANSFORMS = {
    "grad": "torch.func.grad(function)(x[0])",
    "vmap": "torch.vmap(function)(x)",
    "jacrev": "torch.func.jacrev(function)(x[0])",
    "jacfwd": "torch.func.jacfwd(function)(x[0])",
    "jvp": "torch.func.jvp(function, (x[0],), (x[1],))",
    "vjp": "torch.func.vjp(function, x[0])",
    "per sample": "torch.func.vmap(torch.func.grad(function))(x)",
}
BODIES = [
    *("count.add_(1)", "count[0] = 1", "count[:2].mul_(2)", "count.data.add_(1)"),
    *("torch.zeros_like(value).add_(value)", "count.clone().add_(1)", "print(count.sum().item())"),
    *("value.sum().item()", "print(1 if value.sum() > 0 else 0)", "value.tolist()"),
    *("value.detach().numpy()", "count.numpy()", "print(value, len(value))"),
    *("(value * weight).sum().backward()", "value.requires_grad_()"),
    *("norm(value.expand(2, 4))", "norm(x)", "norm.eval()(value.expand(2, 4))"),
]


@pytest.mark.parametrize("body", BODIES)
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_a_transform_refuses_what_the_real_one_does(transform, body):
    predicted, raised = judged(f"""
        x, count, norm = torch.rand(3, 4), torch.zeros(4), nn.BatchNorm1d(4)
        weight = torch.rand(4, requires_grad=True)
        def function(value):
            result = None; {body}
            return value.sum()
        {TRANSFORMS[transform]}
    """)
    assert predicted == raised


def test_a_batch_norm_stops_keeping_statistics():
    check_fix(
        """
        from torch.func import functional_call, grad, vmap
      - model = nn.Sequential(nn.Conv1d(2, 2, 1), nn.BatchNorm1d(2))
      + model = nn.Sequential(nn.Conv1d(2, 2, 1), nn.BatchNorm1d(2, track_running_stats=False))
        weights = {name: each.detach() for name, each in model.named_parameters()}
        def loss(weights, sample):
            return functional_call(model, weights, (sample[None],)).square().sum()
        vmap(grad(loss), in_dims=(None, 0))(weights, torch.rand(5, 2, 3))  # error: leaf-modified
        """,
        safe=False,
    )


@pytest.mark.parametrize(
    "cure, given",
    [
        ("model.eval()", "weights"),
        ("torch.func.replace_all_batch_norm_modules_(model)", "weights"),
        ("model[1].track_running_stats = False", "weights"),
        ("pass", "(weights, buffers)"),
        ("pass", "{**weights, **{name: each.clone() for name, each in model.named_buffers()}}"),
    ],
)
def test_what_lets_a_batch_norm_through(cure, given):
    check(f"""
        model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
        {cure}
        def loss(weights, buffers):
            return torch.func.functional_call(model, {given}, torch.rand(3, 4)).sum()
        torch.func.grad(loss)(dict(model.named_parameters()), dict(model.named_buffers()))
    """)


def test_grad_needs_a_scalar():
    check("""
        #- use leaves
      - torch.func.grad(lambda value: value * 2)(constant)  # error: non-scalar-backward
      + torch.func.grad(lambda value: (value * 2).sum())(constant)
        torch.vmap(torch.func.grad(lambda row: row @ row))(constant)
    """)


@pytest.mark.parametrize(
    "result",
    [
        "grad(lambda v: (v * v).sum())(constant)",
        "grad(lambda v: (v * v * b).sum())(constant)",
        "grad(lambda v: (v * v).sum())(a)",
        "grad(lambda v: v.sum())(a)",
        "grad(lambda v: constant.sum())(a)",
        "torch.no_grad()(grad(lambda v: (v * b).sum()))(a)",
        "grad(lambda v: grad(lambda u: u.pow(3).sum())(v).sum())(constant)",
        "grad(lambda u, v: (u * v).sum(), argnums=(0, 1))(a, constant)[1]",
        "grad(lambda v: (v.sum(), v * 2), has_aux=True)(constant)[1]",
        "grad_and_value(lambda v: v.sum())(constant)[1]",
        "grad_and_value(lambda v: v.sum())(a)[1]",
        "jacrev(torch.tanh)(constant)",
        "jacrev(torch.tanh)(a)",
        "vmap(torch.tanh)(constant)",
        "vmap(torch.dot)(a, constant)",
        "functional_call(nn.Linear(4, 4, bias=False), {'weight': constant}, constant)",
        "functional_call(nn.Linear(4, 4), {'weight': constant}, constant)",
    ],
)
def test_a_result_has_a_graph_when_the_real_one_does(result):
    predicted, raised = judged(f"""
        from torch.func import functional_call, grad, grad_and_value, jacrev, vmap
        #- use leaves
        ({result}).numpy()
    """)
    assert predicted == raised


def test_a_functional_call_trains_what_it_is_given():
    check("""
        #- use training
        fast = {name: torch.ones_like(each) for name, each in model.named_parameters()}
        fast["0.weight"].requires_grad_()
        torch.func.functional_call(model, fast, x).sum().backward()
      - print(model[0].weight.grad.norm())  # error: missing-gradient
      + print(fast["0.weight"].grad.norm())
    """)


def test_a_graph_through_vmap_is_freed():
    check("""
        #- use leaves
        products = torch.vmap(torch.dot)(a, b)
      - products.sum().backward()  # error: backward-twice
      + products.sum().backward(retain_graph=True)
        products.mean().backward()
    """)


def test_a_custom_function_may_use_numpy():
    check("""
        class Double(torch.autograd.Function):
            @staticmethod
            def forward(value):
                return torch.tensor(value.detach().numpy() * 2)
            @staticmethod
            def setup_context(ctx, inputs, output):
                pass
            @staticmethod
            def backward(ctx, gradient):
                return gradient * 2
        torch.func.grad(lambda value: Double.apply(value).sum())(torch.rand(3))
    """)
