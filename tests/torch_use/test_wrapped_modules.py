"""Checkpoints, parallel wrappers, reparametrizations, hooks and devices."""

import pytest

from snippets import IMPORTS, check
from tapecheck.workspace.workspace import Workspace


def test_a_checkpoint_is_reentrant_unless_told_otherwise():
    check("""
          from torch.utils.checkpoint import checkpoint
          #- use training
        - out = checkpoint(model, x)  # error: no-graph
        + out = checkpoint(model, x, use_reentrant=False)
          out.sum().backward()
    """)


def test_a_checkpoint_whose_mode_is_unknown_gives_no_finding():
    check(
        """
        from torch.utils.checkpoint import checkpoint
        #- use training
        checkpoint(model, x, use_reentrant=no).sum().backward()
        checkpoint(model, x, use_reentrant=yes).numpy()
        """,
        unseen="yes, no = True, False",
    )


def test_the_last_segment_of_a_sequence_is_no_checkpoint():
    check("""
          from torch.utils.checkpoint import checkpoint_sequential
          net = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 4), nn.Tanh())
          out = checkpoint_sequential(net, 2, torch.rand(2, 4), use_reentrant=False)
        - out += 1  # error: saved-tensor-modified
          out.sum().backward()
    """)


@pytest.mark.parametrize("output", ["out", "(out, 1)", "[out]", "{0: out}"])
def test_ddp_copies_its_outputs_when_it_looks_for_unused_parameters(output, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    check(f"""
          from torch import distributed as dist, nn
          import torch
          class Net(nn.Linear):
              def forward(self, x):
                  out = super().forward(x).sigmoid()
                  return {output}
          store = dist.FileStore({str(tmp_path / "store")!r}, 1)
          dist.init_process_group("gloo", store=store, rank=0, world_size=1)
          try:
            - net = nn.parallel.DistributedDataParallel(Net(4, 1))
            + net = nn.parallel.DistributedDataParallel(Net(4, 1), find_unused_parameters=True)
              out = net(torch.rand(2, 4)){"" if output == "out" else "[0]"}
              out.clamp_(0.1, 0.9)  # error: saved-tensor-modified
              out.sum().backward()
          finally:
              dist.destroy_process_group()
    """)


@pytest.mark.parametrize(
    "change",
    [
        "nn.utils.parametrizations.spectral_norm(layer)",
        "nn.utils.parametrizations.weight_norm(layer)",
        "nn.utils.parametrizations.orthogonal(layer)",
        "nn.utils.parametrize.register_parametrization(layer, 'weight', nn.Dropout())",
    ],
)
def test_a_parametrized_weight_is_computed_on_each_read(change):
    check(f"""
          layer = nn.Linear(4, 4)
        + {change}
          loss = layer(torch.rand(2, 4, requires_grad=True)).sum()
          layer.weight.detach().mul_(2)  # error: saved-tensor-modified
          loss.backward()
    """)


@pytest.mark.parametrize(
    "function, name",
    [
        ("spectral_norm", "weight_orig"),
        ("weight_norm", "weight_g"),
        ("weight_norm", "weight_v"),
        ("parametrizations.spectral_norm", "parametrizations.weight.original"),
        ("parametrizations.weight_norm", "parametrizations.weight.original0"),
    ],
)
def test_a_normalization_names_its_parameters_as_torch_does(function, name):
    check(f"""
          layer = nn.utils.{function}(nn.Linear(4, 4))
          for name, parameter in layer.named_parameters():
              parameter.requires_grad = name == {name!r}
          loss = layer(torch.rand(2, 4)).sum()
          loss.backward()  # error: backward-twice
        - loss.backward()
    """)


def test_hooks_get_keywords_and_run_in_their_order():
    check("""
          layer = nn.Linear(4, 4)
          def scaled(module, args, keywords):
              return (), {"input": keywords["input"] * 2}
          layer.register_forward_pre_hook(scaled, with_kwargs=True)
          layer.register_forward_hook(lambda m, args, keywords, out: out.exp(), with_kwargs=True)
        - layer.register_forward_hook(lambda m, args, out: out.clone(), prepend=True)
        + layer.register_forward_hook(lambda m, args, out: out.clone())
          out = layer(input=torch.rand(2, 4))
          out += 1  # error: saved-tensor-modified
          out.sum().backward()
    """)


@pytest.mark.parametrize(
    "register",
    [
        "model[0].register_backward_hook(lambda module, before, after: forget())",
        "model[0].weight.register_post_accumulate_grad_hook(lambda weight: forget())",
    ],
)
def test_a_backward_runs_the_older_and_the_later_hooks(register):
    check(f"""
        #- use training
        kept = [torch.zeros(2, 4)]
        def forget():
            kept[0] = kept[0].detach()
        {register}
        for batch in batches:
            kept[0] = model(batch + kept[0])
            kept[0].sum().backward()
    """)


def test_a_removed_step_hook_does_not_run():
    check("""
        #- use training
        handle = optimizer.register_step_post_hook(lambda *_: model.requires_grad_(False))
        handle.remove()
        for batch in batches:
            optimizer.zero_grad()
            model(batch).sum().backward()
            optimizer.step()
    """)


@pytest.mark.parametrize(
    "write",
    [
        "layer.reset_parameters()",
        "layer.load_state_dict(other.state_dict(), assign=False)",
        "layer.load_state_dict({'weight': other.weight}, strict=False)",
    ],
)
def test_these_write_the_weights(write):
    check(f"""
          layer, other = nn.Linear(4, 4), nn.Linear(4, 4)
          loss = layer(torch.rand(2, 4, requires_grad=True)).sum()
        - {write}  # error: saved-tensor-modified
          loss.backward()
    """)


def test_loading_leaves_a_transient_buffer_alone():
    check("""
          layer = nn.Linear(4, 4)
        - layer.register_buffer("scale", torch.ones(4))
        + layer.register_buffer("scale", torch.ones(4), persistent=False)
          loss = (layer(torch.rand(2, 4)) * layer.scale).sum()
          layer.load_state_dict(layer.state_dict())  # error: saved-tensor-modified
          loss.backward()
    """)


def test_new_data_leaves_the_old_memory_behind():
    check("""
          #- use leaves
          old = a.data
        + a.data = old.clone()
          loss = (a * a).sum()
          old.mul_(2)  # warning: untracked-write
          loss.backward()
    """)


@pytest.mark.parametrize(
    "source, move, is_surely_the_same",
    [
        ("'cuda:0'", "to('cuda:0')", True),
        ("'cuda:1'", "cuda(1)", True),
        ("torch.device('cuda', 1)", "to('cuda:1')", True),
        ("'cuda'", "cuda()", True),
        ("'cuda:0'", "to('cuda:1')", False),
        ("'cuda:0'", "cuda(1)", False),
        ("'cuda:1'", "cuda()", False),
        ("torch.device('cuda', int(input()))", "cuda(int(input()))", False),
    ],
)
def test_a_move_between_gpus_copies(source, move, is_surely_the_same, tmp_path):
    """This needs two GPUs to run."""
    (path := tmp_path / "main.py").write_text(
        f"{IMPORTS}layer = nn.Linear(4, 4, device={source})\n"
        f"weight = layer.weight.{move}\nweight += 1\nweight.sum().backward()\n"
    )
    rules = [finding.rule for finding in Workspace([tmp_path]).check(path).findings]
    assert rules == ["leaf-modified"] * is_surely_the_same


def test_a_device_as_a_context_places_new_tensors():
    check("""
        - with torch.device("meta"):
        + with torch.device("cpu"):
              weight = torch.rand(4, requires_grad=True)
          moved = weight.to("meta")
          moved += 1  # error: leaf-modified
    """)
