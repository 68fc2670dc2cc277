"""The table is measured in float32. What saves otherwise in another dtype must be known to."""

import warnings
from functools import partial

import pytest
import torch

from rules.probe.layer_samples import layer_samples
from rules.probe.layers import layer_subjects
from rules.probe.measurement import REJECTIONS, measure, tensors_in
from rules.probe.operator_samples import operator_samples
from rules.probe.operators import operator_subjects
from snippets import check
from tapecheck.libraries.torch.operators import saved_copies


def _subjects():
    for name, _, subject, samples in layer_subjects(layer_samples()):
        yield name, subject, samples
    named = {name: rest for name, _, *rest in operator_subjects(operator_samples())}
    for name, (subject, samples) in named.items():
        if (plain := name.replace("Tensor.", "").removesuffix("_")) == name or plain not in named:
            yield name.rpartition(".")[2], subject, samples  # other spellings share its kernel


def _cast(value, dtype):
    if isinstance(value, torch.Tensor):
        return value.to(dtype) if value.dtype == torch.float32 else value
    return tuple(_cast(item, dtype) for item in value) if tensors_in(value) else value


def _claims(subject, sample, dtype):
    """None if PyTorch rejects the call in this dtype."""
    torch.set_default_dtype(dtype)
    try:
        experiment = subject.prepare({name: _cast(value, dtype) for name, value in sample.items()})
        measured = experiment and measure(experiment)
    except REJECTIONS:
        return None
    finally:
        torch.set_default_dtype(torch.float32)
    return measured and {
        *((index, result.alias) for index, result in enumerate(measured.behaviour.results)),
        *(
            (name, item)
            for name, saved in measured.behaviour.saved_for.items()
            for item in (*saved.operands, *saved.results, *["frees"] * saved.frees)
        ),
    }


def _varies(subject, sample):
    usual = _claims(subject, sample, torch.float32)
    others = (_claims(subject, sample, d) for d in (torch.float64, torch.float16, torch.bfloat16))
    return bool(usual) and any(other is not None and usual - other for other in others)


def test_what_varies_with_the_dtype_is_listed(request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(1)  # many times quicker on such small tensors
    with warnings.catch_warnings(action="ignore"):
        varying = {
            n for n, subject, calls in _subjects() if any(_varies(subject, c) for c in calls)
        }
    assert "RMSNorm" in varying
    assert {name for name in varying if not saved_copies.varies_with_dtype(name)} == set()


@pytest.mark.parametrize(
    "norm",
    ["nn.RMSNorm(4, dtype=dtype)", "lambda x: F.rms_norm(x, (4,))"],
    ids=["layer", "function"],
)
def test_rms_norm_saves_its_input_only_in_full_precision(norm):
    check(f"""
        - dtype = torch.float32
        + dtype = torch.bfloat16
          norm = {norm}
          hidden = nn.Linear(4, 4, dtype=dtype)(torch.rand(2, 4, dtype=dtype))
          hidden += norm(hidden)  # error: saved-tensor-modified
          hidden.sum().backward()
    """)


def test_an_lstm_in_double_precision_saves_its_weights_but_not_its_output():
    check("""
          lstm = nn.LSTM(4, 4).double()
          optimizer = torch.optim.SGD(lstm.parameters(), lr=0.1)
          out, _ = lstm(torch.rand(5, 2, 4, dtype=torch.float64))
          out += 1
          out.sum().backward(retain_graph=True)
        - optimizer.step()  # error: saved-tensor-modified
          out.mean().backward()
    """)


def test_a_layer_has_the_dtype_that_it_is_built_with():
    check("""
        - layer = nn.Linear(4, 4, dtype=torch.float32)
        + layer = nn.Linear(4, 4, dtype=torch.bfloat16)
          weight = layer.weight.float()
          weight *= 0.5  # error: leaf-modified
          weight.sum().backward()
    """)
