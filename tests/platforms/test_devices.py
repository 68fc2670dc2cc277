"""GPUs. No test has one: they go by PyTorch's source, and by the `meta` device where it will do."""

import json
import re
from pathlib import Path

import pytest
import torch
import torchgen
import yaml

from snippets import check, findings_for, judged

DEVICES = Path(__file__).parents[2] / "rules" / "devices"
PICKED = 'device = "cuda" if torch.cuda.is_available() else "cpu"'
RESIDUAL = f"""
    {PICKED}
    layer, x = nn.GRU(4, 4).to(device), torch.rand(5, 2, 4, device=device)
    out, _ = layer(x)
    out += x
    out.sum().backward()
"""


@pytest.mark.parametrize("use", ["torch.optim.SGD([z], lr=0.1)", "z.requires_grad = False"])
def test_a_leaf_that_is_moved_to_a_gpu_is_none(use):
    program = f"""
        {PICKED}
        z = torch.rand(3, requires_grad=True).to(device)
        {use}
    """
    assert judged(program.replace(PICKED, 'device = "meta"')) == ("not-a-leaf", "not-a-leaf")
    assert judged(program.replace(PICKED, 'device = "cpu"')) == (None, None)
    [warning] = findings_for(program)
    assert (warning.rule, warning.severity) == ("not-a-leaf", "warning")
    assert warning.message.endswith("(if a GPU is available)")
    [error] = findings_for(program, 'device = "cuda"')
    assert error.severity == "error"
    assert findings_for(program, 'device = "cpu"') == []


@pytest.mark.parametrize(
    "leaf",
    [
        "torch.rand(3).to(device).requires_grad_()",
        "torch.rand(3, device=device, requires_grad=True).to(device)",
        "torch.rand(3, requires_grad=True).to(device).detach().requires_grad_()",
        "nn.Linear(2, 2).to(device).weight.to(device)",
    ],
)
def test_leaves_that_are_made_on_the_gpu(leaf):
    program = f"{PICKED}\ntorch.optim.SGD([{leaf}], lr=0.1)"
    check(program)
    check(program.replace(PICKED, 'device = "meta"'))


def test_on_a_cpu_a_move_gives_the_tensor_itself():
    program = f"""
        {PICKED}
        y = torch.rand(3, requires_grad=True).tanh()
        y.to(device).mul_(2)
        y.sum().backward()
    """
    assert judged(program, 'device = "cpu"') == ("saved-tensor-modified",) * 2
    assert findings_for(program) == []


def test_cudnn_saves_the_output_of_a_recurrent_layer():
    [finding] = findings_for(RESIDUAL)
    assert finding.culprit.span.text == "out += x"
    assert finding.message.endswith("(if cuDNN runs `GRU` on a GPU)")
    assert judged(RESIDUAL, 'device = "cpu"') == (None, None)


@pytest.mark.parametrize(
    "switch",
    [
        "torch.backends.cudnn.enabled = False",
        "torch.backends.cudnn.flags(enabled=False).__enter__()",
    ],
)
def test_a_program_may_switch_cudnn_off(switch):
    assert findings_for(f"    {switch}{RESIDUAL}") == []


def test_the_weight_cache_of_a_gpu_needs_one():
    program = f"""
        {PICKED}
        net, x = nn.Linear(4, 4).to(device), torch.rand(2, 4).to(device)
        with torch.cuda.amp.autocast():
            with torch.no_grad():
                net(x)
            net(x).sum().backward()
    """
    [finding] = findings_for(program, 'torch-version = "2.8"')
    assert finding.message.endswith("(if a GPU is available)")
    assert findings_for(program, 'torch-version = "2.8"\ndevice = "cpu"') == []


@pytest.mark.parametrize(
    ("shape", "settings", "fails"),
    [
        ((2, 3, 5, 8), "", True),
        ((2, 3, 5, 8), "attn_mask=torch.zeros(5, 5)", True),
        ((2, 3, 5, 8), "attn_mask=torch.zeros(5, 5, requires_grad=True)", False),
        ((2, 3, 5, 8), "dropout_p=0.1", False),
        ((3, 5, 8), "", False),
    ],
)
def test_fused_attention_saves_its_result(shape, settings, fails):
    program = f"""
        x = torch.rand({shape}, requires_grad=True)
        mixed = F.scaled_dot_product_attention(x, x, x, {settings})
        mixed += x
        mixed.sum().backward()
    """
    assert judged(program) == (("saved-tensor-modified" if fails else None),) * 2


def test_the_formulas_of_those_kernels_read_their_result():
    source = Path(torchgen.__file__).parent / "packaged" / "autograd" / "derivatives.yaml"
    entries = yaml.load(source.read_bytes(), yaml.CSafeLoader)
    formulas = {entry.pop("name").partition("(")[0]: str(entry) for entry in entries}
    kernels = json.loads((DEVICES / "cuda_kernels.json").read_bytes())["saving_their_result"]
    for name in {name for kernel in kernels.values() for name in kernel["formulas"]}:
        assert re.search(r"backward\w*\(.*\b(output|result0),", formulas[name]), name


@pytest.mark.parametrize(
    ("macro", "casting"),
    [("LOWER_PRECISION_FP", "lower"), ("FP32", "float32"), ("FP32_SET_OPT_DTYPE", "float32")],
)
def test_the_simulated_casts_agree_with_the_lists_in_the_source(macro, casting):
    header = (Path(torch.__file__).parent / "include" / "ATen" / "autocast_mode.h").read_text()
    listed = re.findall(r"_\((\w+)", re.search(rf"(?s)AT_FORALL_{macro}\(_\).*?\n\n", header)[0])
    castings = json.loads((DEVICES / "cuda_autocast.json").read_bytes())["castings"]
    found = {
        kind
        for kind, names in castings.items()
        for name in listed
        if {f"torch.{name}", f"torch.nn.functional.{name}"} & set(names)
    }
    assert found == {casting}
