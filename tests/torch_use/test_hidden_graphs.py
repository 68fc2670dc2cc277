"""Graphs that torch builds, joins or cuts where the program does not show it."""

import pytest

from snippets import check, findings_for, judged

PRUNE = "from torch.nn.utils import prune; prune.l1_unstructured(layer, 'weight', 0.5)"
HEADS = """
    class Heads(nn.Module):
        def __init__(self):
            super().__init__()
            self.actor, self.critic = nn.Linear(4, 2), nn.Linear(4, 1)
        def forward(self, x):
            first = self.actor(x).tanh()
            {between}
            return first, self.critic(x).tanh()
    net = Heads()
    {compiling}
    first, second = run(torch.rand(2, 4))
    first.sum().backward({settings})
    second.sum().backward()
"""
COMPILE = "run = torch.compile(net, backend='aot_eager')"


@pytest.mark.parametrize(
    ("change", "use", "fails"),
    [
        ("nn.utils.weight_norm(layer)", "", True),
        ("nn.utils.weight_norm(layer)", "torch.no_grad()(layer)(x)", False),
        ("nn.utils.weight_norm(layer)", "nn.utils.remove_weight_norm(layer)", False),
        ("nn.utils.spectral_norm(layer)", "", False),
        ("nn.utils.spectral_norm(layer)", "layer(x)", True),
        ("nn.utils.parametrizations.weight_norm(layer)", "layer(x)", False),
        (PRUNE, "", True),
        (PRUNE, "prune.remove(layer, 'weight')", False),
        (PRUNE, "layer.requires_grad_(False)(x)", False),
    ],
)
def test_a_computed_weight_that_stays_on_its_module_cannot_be_copied(change, use, fails):
    program = f"""
        import copy
        layer, x = nn.Linear(4, 4), torch.rand(2, 4)
        {change}
        {use}
        copy.deepcopy(layer)
    """
    assert judged(program) == (("not-a-leaf" if fails else None),) * 2


def test_the_culprit_is_the_call_that_leaves_it_there():
    checked = check("""
        import copy
        layer = nn.utils.spectral_norm(nn.Linear(4, 4))  # error: not-a-leaf
        layer(torch.rand(2, 4))
        copy.deepcopy(layer)
    """)
    assert "leaves a computed `weight` on the module" in checked.message


@pytest.mark.parametrize("change", ["nn.utils.weight_norm(layer)", PRUNE])
@pytest.mark.parametrize(
    ("use", "fails"),
    [
        ("F.linear(x, layer.weight)", True),
        ("layer.forward(x)", True),
        ("layer(x) + layer.weight.sum()", False),
        ("[h(layer, x) for h in layer._forward_pre_hooks.values()] and layer.forward(x)", False),
    ],
)
def test_only_a_call_of_the_module_computes_it_again(change, use, fails):
    program = f"""
        layer, x = nn.Linear(4, 4), torch.rand(2, 4)
        {change}
        for step in range(3):
            ({use}).sum().backward()
    """
    assert judged(program) == (("backward-twice" if fails else None),) * 2


@pytest.mark.parametrize(
    ("changes", "fails"),
    [
        ({}, True),
        ({"compiling": "run = torch.compile(backend='aot_eager')(net.forward)"}, True),
        ({"compiling": "net.compile(backend='aot_eager'); run = net"}, True),
        ({"compiling": f"{COMPILE}; run = net"}, False),
        ({"compiling": f"{COMPILE}._orig_mod"}, False),
        ({"compiling": "run = torch.compile(net, backend='eager')"}, False),
        ({"compiling": "run = torch.compile(net, disable=True)"}, False),
        ({"between": "print('half way')"}, False),
        ({"between": "if first.sum() > 0: x = x + 1"}, False),
        ({"between": "torch._dynamo.graph_break()"}, False),
        ({"settings": "retain_graph=True"}, False),
    ],
    ids=str,
)
def test_a_compiled_call_is_one_node(changes, fails):
    program = HEADS.format(**{"between": "", "compiling": COMPILE, "settings": ""} | changes)
    assert judged(program) == (("backward-twice" if fails else None),) * 2
    for finding in findings_for(program):
        assert "(if `torch.compile` makes one graph of `run(" in finding.message


@pytest.mark.parametrize(
    "cure",
    [
        "slots[0] = features",
        "slots[torch.distributed.get_rank()] = features",
        "slots = [features] + slots[1:]",
        "slots = torch.distributed.nn.all_gather(features)",
    ],
)
@pytest.mark.parametrize("count", ["1", "torch.distributed.get_world_size()"])
def test_all_gather_copies_only_numbers(cure, count):
    check(f"""
          import torch.distributed.nn, torch.nn.functional as F; from torch import nn
          #- use process_group
          features = nn.Linear(4, 4)(x)
          slots = [torch.zeros_like(features) for _ in range({count})]
          torch.distributed.all_gather(slots, features)  # error: no-graph
        + {cure}
          torch.cat(slots).sum().backward()
    """)


@pytest.mark.parametrize(("settings", "fails"), [("", True), ("retain_graph=True", False)])
def test_a_custom_backward_runs_its_own_in_its_place(settings, fails):
    program = f"""
        #- use leaves
        context = b.tanh()
        class Recomputed(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                ctx.save_for_backward(x)
                return x * context
            @staticmethod
            def backward(ctx, gradient):
                x = ctx.saved_tensors[0].detach().requires_grad_()
                with torch.enable_grad():
                    (x * context).backward(gradient, {settings})
                return x.grad
        (Recomputed.apply(a) + context).sum().backward()
    """
    assert judged(program) == (("backward-twice" if fails else None),) * 2


def test_a_custom_backward_does_not_record():
    check("""
          #- use leaves
          class Recomputed(torch.autograd.Function):
              @staticmethod
              def forward(ctx, x):
                  ctx.x = x.detach().requires_grad_()
                  return x.sin()
              @staticmethod
        +     @torch.enable_grad()
              def backward(ctx, gradient):
                  return torch.autograd.grad(ctx.x.sin(), ctx.x, gradient)
          Recomputed.apply(a).sum().backward()  # error: no-graph
    """)


def test_clipping_writes_gradients_that_a_penalty_saved():
    check("""
          #- use training
          model(x).square().mean().backward(create_graph=True)
          penalty = model[0].weight.grad.square().sum()
        - nn.utils.clip_grad_norm_(model.parameters(), 1.0)  # error: saved-tensor-modified
          penalty.backward()
        + nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    """)


def test_convert_sync_batchnorm_keeps_the_model():
    check("""
          net = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Tanh())
          net = nn.SyncBatchNorm.convert_sync_batchnorm(net).eval()
          if isinstance(net[1], nn.BatchNorm1d):
              net.requires_grad_(False)
          out = net(torch.rand(2, 4))
        - out *= 2  # error: saved-tensor-modified
          out.sum().backward()
    """)


def test_an_unseen_function_that_is_the_only_way_to_the_weights_does_not_detach():
    checked = check(
        """
          #- use training
          out = model(x)
          out.square().sum().backward(retain_graph=True)
        - optimizer.step()  # warning: saved-tensor-modified
          judge.score(out).mean().backward()
        + optimizer.step()
        """,
        unseen="import types; judge = types.SimpleNamespace(score=torch.tanh)",
    )
    assert "`judge.score` passes gradients on" in checked.message
