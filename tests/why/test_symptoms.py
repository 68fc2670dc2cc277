"""PyTorch's messages, taken from the errors that it raises."""

import pytest

import oracle
from crashes import log_of
from tapecheck.checks.catalogue import page
from tapecheck.workspace.why.symptoms import WORDINGS, squeezed, symptom_of
from trees import plant

START = "import copy, torch\nw = torch.ones(2, 3, requires_grad=True)\n"
INFERRED = "with torch.inference_mode():\n    i = torch.ones(3)\n"
SCALER = "s, o = torch.amp.GradScaler('cpu'), torch.optim.SGD([w])\n"
SCALED = SCALER + "s.scale(w.sum()).backward()\n"
CUSTOM = """\
class Scale(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x, k: x * k)
    backward = staticmethod(lambda ctx, g: {})
Scale.apply(w, 2).sum().backward()
"""
FAILURES = {
    "backward-twice": ["y = (w * w).sum(); y.backward(); y.backward()"],
    "saved-tensor-modified": ["y = w.exp(); y += 1; y.sum().backward()"],
    "leaf-modified": [
        "w += 1",
        "w[0] += 1",
        "t = torch.ones(3); torch.func.grad(lambda x: t.add_(x).sum())(torch.ones(3))",
    ],
    "view-modified": [
        "(w * 2).chunk(2)[0].add_(1)",
        "y = w * 2; a, b = y.chunk(2); y.add_(1); a * 2",
        "y = w * 2\nwith torch.no_grad():\n    v = y[0]\nv.add_(w[0])",
        "(w * 2)[0].detach_()",
    ],
    "no-graph": [
        "w.detach().sum().backward()",
        "torch.autograd.grad(w.sum(), torch.ones(1))",
        "torch.func.grad(lambda x: x.sum().backward())(w)",
    ],
    "unused-grad-input": ["torch.autograd.grad(w.sum(), torch.ones(1, requires_grad=True))"],
    "non-scalar-backward": ["(w * 2).backward()", "torch.func.grad(torch.exp)(w)"],
    "needs-detach": [
        "w.numpy()",
        "torch.exp(w, out=torch.ones(2, 3))",
        "torch.vmap(lambda x: x.sum().item())(w)",
    ],
    "not-a-leaf": [
        "copy.deepcopy(w * 2)",
        "torch.optim.SGD([w * 2])",
        "(w * 2).requires_grad = False",
        "torch.func.grad(lambda x: x.requires_grad_().sum())(w)",
    ],
    "inference-tensor": [INFERRED + end for end in ("w * i", "i += 1", "i.requires_grad = True")],
    "scaler-misuse": [
        SCALER + "s.step(o)",
        SCALER + "s.scale(w.sum()); s.step(o)",
        SCALED + "s.unscale_(o); s.unscale_(o)",
        SCALED + "s.step(o); s.unscale_(o)",
        SCALED + "s.step(o); s.step(o)",
    ],
    "wrong-gradient-count": [CUSTOM.format("g"), CUSTOM.format("(g, g)")],
    "missing-gradient": ["w.grad.data", "w - 0.1 * w.grad", "w.detach().register_hook(print)"],
}


def symptom_in(root, code):
    message = oracle.run(plant(root, {"main.py": START + code}) / "main.py").message
    assert message
    return symptom_of(message.partition(": ")[2])


@pytest.mark.parametrize(("rule", "code"), [(r, c) for r, codes in FAILURES.items() for c in codes])
def test_rule(tmp_path, rule, code):
    assert symptom_in(tmp_path, code).rules == (rule,)


@pytest.mark.parametrize("code", ["w @ w", "w.view(7)", "w.sum().backward(torch.ones(9))"])
def test_another_error(tmp_path, code):
    assert symptom_in(tmp_path, code) is None


def test_each_rule_that_predicts_an_exception_has_its_wordings():
    assert WORDINGS.keys() == oracle.EXCEPTION_RULES


@pytest.mark.parametrize("rule", WORDINGS)
def test_the_page_quotes_the_message(rule):
    quoted = squeezed(" ".join(line[1:] for line in page(rule).splitlines() if line[:1] == ">"))
    assert any(squeezed(wording) in quoted for wording in WORDINGS[rule]) or "NoneType" in quoted


def test_details(tmp_path):
    written = symptom_in(tmp_path, "y = (w * 2).exp_(); y += 1; y += 1; y.sum().backward()")
    assert (written.shape, written.device) == ((2, 3), "cpu")
    assert (written.version, written.expected_version) == (3, 1)
    assert symptom_in(tmp_path, "y = w.sum().exp(); y += 1; y.backward()").shape == ()
    view = symptom_in(tmp_path, "(w * 2).chunk(2)[1].add_(1)")
    assert (view.node[:5], view.output) == ("Split", 1)
    assert symptom_in(tmp_path, CUSTOM.format("g")).node == "ScaleBackward"


@pytest.mark.parametrize(
    ("detail", "expected"),
    [
        ("", ("", None, "")),
        (": [torch.cuda.HalfTensor [8]] is at version 3", ("", (8,), "cuda")),
        (
            ": [CUDABFloat16Type [1, 2]], which is output 0 of TBackward,",
            ("TBackward", (1, 2), "cuda"),
        ),
        (
            ": [MPSFloatType [4]], which is output 0 of torch::autograd::CopySlices, is at",
            ("torch::autograd::CopySlices", (4,), ""),
        ),
    ],
)
def test_details_on_other_releases_and_devices(detail, expected):
    start = "one of the variables needed for gradient computation has been modified"
    symptom = symptom_of(f"{start} by an inplace operation{detail}")
    assert (symptom.node, symptom.shape, symptom.device) == expected


DDP = """\
import os, torch
from torch.utils.checkpoint import checkpoint
torch.distributed.init_process_group("gloo", f"file://{os.getcwd()}/store", rank=0, world_size=1)

class Net(torch.nn.Module):
    def __init__(self, run):
        super().__init__()
        self.run, self.used, self.idle = run, torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)

    def forward(self, x):
        return self.run(self.used, x)

def twice(layer, x):
    return checkpoint(layer, checkpoint(layer, x, use_reentrant=True), use_reentrant=True)

for run in (lambda layer, x: layer(x), twice):
    model = torch.nn.parallel.DistributedDataParallel(Net(run))
    try:
        for _ in range(2):
            model(torch.ones(2, requires_grad=True)).sum().backward()
    except RuntimeError as error:
        print("\\f", error)
"""


def test_ddps_parameters(tmp_path):
    log = log_of(plant(tmp_path, {"ddp.py": DDP}), "ddp.py", TORCH_DISTRIBUTED_DEBUG="INFO")
    unused, twice = map(symptom_of, log.split("\f")[1:])
    assert (unused.rules, unused.parameter_indices) == (("ddp-unused-parameter",), (2, 3))
    assert set(unused.parameters) == {"idle.weight", "idle.bias"}
    assert twice.rules == ("ddp-ready-twice",)
    named = twice.parameter_indices + twice.parameters
    assert named in [(0, "used.weight"), (1, "used.bias")]
