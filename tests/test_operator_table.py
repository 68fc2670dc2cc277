"""The operator table against real PyTorch: as a whole, and fact by fact through its reader."""

import itertools
import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

from tapecheck.libraries.torch.operators.table import (
    Alias,
    Given,
    Saved,
    layer,
    operator,
    tensor_attribute_names,
)

ROOT = Path(__file__).parent.parent
TABLE = json.loads((ROOT / "rules" / "operators.json").read_bytes())
TENSOR, TENSORS, UNKNOWN = Given.TENSOR, Given.TENSORS, Given.UNKNOWN
F = "nn.functional."


def test_the_table_is_what_the_probe_measures():
    # In its own process, since importing PyTorch's samples changes global settings.
    script = "from rules.probe.__main__ import *; print(render(measure_table(all_samples())))"
    probe = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True)
    assert probe.returncode == 0, probe.stderr.decode()
    measured = json.loads(probe.stdout)
    assert measured["torch"] == TABLE["torch"]
    assert measured["tensor_attributes"] == TABLE["tensor_attributes"]
    if not torch.ops.mkldnn._is_mkldnn_bf16_supported():  # an LSTM then raises under autocast
        measured["layers"]["LSTM"]["cpu_autocast"] = TABLE["layers"]["LSTM"]["cpu_autocast"]
    drifted = [
        name
        for section in ("operators", "layers")
        for name in sorted({*TABLE[section], *measured[section]})
        if TABLE[section].get(name) != measured[section].get(name) and has_the_same_backend(name)
    ]
    assert not drifted, "run `python -m rules.probe` and review the difference"


def has_the_same_backend(name):
    if name == "LSTM":
        return torch.backends.mkldnn.is_available()
    if name.startswith("torch.fft.") or name.endswith("stft"):
        return torch.backends.mkl.is_available()
    return True


def test_the_table_is_broad():
    differentiable = {
        name.rpartition(".")[2].strip("_")  # a function, its method and in-place form count once
        for name, entry in TABLE["operators"].items()
        if any("saves" in variant for variant in entry["variants"])
    }
    assert len(differentiable) >= 450
    assert len(TABLE["layers"]) >= 90


@pytest.mark.parametrize(("section", "read"), [("operators", operator), ("layers", layer)])
def test_the_reader_finds_every_variant(section, read):
    for name, entry in TABLE[section].items():
        for variant in entry["variants"]:
            given = dict.fromkeys(variant["tensors"], TENSOR)
            given |= {
                flag: value_in(classes[0]) for flag, classes in variant.get("when", {}).items()
            }
            settings = {n[5:]: given.pop(n) for n in list(given) if n.startswith("self.")}
            subject = read(name)
            found = (
                subject.behaviour(settings, given) if read is layer else subject.behaviour(given)
            )
            saves = {n: [*saved.operands, *saved.results] for n, saved in found.saved_for.items()}
            assert saves == variant.get("saves", {}), (name, variant)


def value_in(flag_class):
    constants = {"None": None, "True": True, "False": False, "0": 0, "1": 1, "2": 2}
    return {**constants, "inf": float("inf"), "other": 0.5}.get(flag_class, flag_class)


# Each case below asks the reader, runs the same call under PyTorch, and expects one answer of both.


def floats(*shape):
    return torch.rand(shape or (3, 4)) + 0.5


def flattened(value):
    if isinstance(value, tuple | list):
        return [tensor for item in value for tensor in flattened(item)]
    return [value] if isinstance(value, torch.Tensor) else []


class Case:
    """A call of an operator, or of a layer if `settings` is given. Arguments go by position."""

    def __init__(self, name, *arguments, settings=None, **keywords):
        self.name, self.arguments, self.keywords, self.settings = (
            name,
            arguments,
            keywords,
            settings,
        )

    def __repr__(self):
        return f"{self.name}{self.settings or self.keywords or ''}"

    def predicted(self):
        given = {name: self.describe(value) for name, value in self.bound(self.arguments).items()}
        if self.settings is None:
            return operator(f"torch.{self.name}").behaviour(given | self.keywords)
        return layer(self.name).behaviour(self.settings, given | self.keywords)

    def run(self, needing=()):
        """Returns the operands by name, and the flattened results."""
        names = list(self.bound(self.arguments))
        values = [self.copy(v, n in needing) for n, v in zip(names, self.arguments, strict=True)]
        operands = {name: flattened(value) for name, value in self.bound(values).items()}
        if self.settings is None:
            function = torch
            for part in self.name.split("."):
                function = getattr(function, part)
        else:
            settings = dict(self.settings)
            training = settings.pop("training", True)
            function = getattr(nn, self.name)(**settings).train(training)
            for name, weight in function.named_parameters():
                pool = name if name in ("weight", "bias") else "other_weights"
                operands.setdefault(pool, []).append(weight.requires_grad_(pool in needing))
            operands |= {name: [buffer] for name, buffer in function.named_buffers()}
        operands = {name: tensors for name, tensors in operands.items() if tensors}
        self.versions = {name: tensors[0]._version for name, tensors in operands.items()}
        return operands, flattened(function(*values, **self.keywords))

    def bound(self, values):
        if self.settings is None:
            return dict(zip(operator(f"torch.{self.name}").parameters, values, strict=False))
        return dict(zip(layer(self.name).forward_parameters, values, strict=False))

    def describe(self, value):
        return TENSOR if isinstance(value, torch.Tensor) else TENSORS if flattened(value) else value

    def copy(self, value, needs_gradient):
        if isinstance(value, torch.Tensor):
            return value.detach().requires_grad_(needs_gradient).clone()
        return [self.copy(item, needs_gradient) for item in value] if flattened(value) else value


def fails(loss, message):
    try:
        loss.backward()
    except RuntimeError as error:
        assert message in str(error)
        return True
    return False


def write_breaks_backward(case, needing, target):
    operands, results = case.run(needing)
    loss = results[0].sum()
    with torch.no_grad():
        for tensor in [results[target]] if isinstance(target, int) else operands[target]:
            tensor.mul_(tensor.new_ones(()))
    return fails(loss, "modified by an inplace operation")


X, IMAGE, STEPS = floats(), floats(2, 3, 5, 5), floats(5, 2, 4)
MASK, ROWS = X > 1, torch.tensor([0, 1])
LINEAR = {"in_features": 4, "out_features": 2}
CONVOLUTION = {"in_channels": 3, "out_channels": 2, "kernel_size": 3}
RECURRENT = {"input_size": 4, "hidden_size": 3}
STATE = floats(1, 2, 3)
needs_mkldnn = pytest.mark.skipif(not has_the_same_backend("LSTM"), reason="another LSTM kernel")


@pytest.mark.parametrize(
    ("case", "frees"),
    [
        (Case("Tensor.__add__", X, X), False),
        (Case("Tensor.__sub__", X, 1), False),
        (Case("Tensor.__neg__", X), False),
        (Case("Tensor.mean", X), False),
        (Case("Tensor.view", X, (-1,)), False),
        (Case("Tensor.select", X, 0, 0), False),
        (Case("cat", [X, X]), False),
        (Case("stack", [X, X]), False),
        (Case("Tensor.clone", X), False),
        (Case(F + "dropout", X, p=0.0), False),
        (Case("AdaptiveAvgPool2d", IMAGE, settings={"output_size": 1}), False),
        (Case("Tensor.__mul__", X, 2), True),
        (Case("Tensor.__truediv__", X, 2), True),
        (Case("Tensor.__pow__", X, 2), True),
        (Case("Tensor.__matmul__", X, floats(4, 2)), True),
        (Case("Tensor.index_select", X, 0, ROWS), True),
        (Case(F + "dropout", X), True),
    ],
    ids=lambda value: repr(sorted(map(str, value)) if isinstance(value, set) else value),
)
def test_second_backward(case, frees):
    behaviour = case.predicted()
    needing = frozenset(behaviour.operands[:1])
    assert behaviour.saved(needing).frees == frees
    loss = case.run(needing)[1][0].sum()
    loss.backward()
    assert fails(loss, "a second time") == frees


@pytest.mark.parametrize(
    ("case", "needing", "saved"),
    [
        (Case("Tensor.__mul__", X, X), "input", {"other"}),
        (Case("Tensor.__mul__", X, X), "input other", {"input", "other"}),
        (Case("Tensor.__rmul__", X, 0.5), "input", set()),
        (Case("Tensor.__imul__", X, X), "input other", {"other"}),
        (Case("Tensor.__itruediv__", X, floats(1)), "input other", {"other"}),
        (Case("Tensor.__sub__", X, X), "input", set()),
        (Case("Tensor.__pow__", X, 2), "input", {"input"}),
        (Case("Tensor.__rpow__", X, 2), "input", {"input", 0}),
        (Case("Tensor.__rtruediv__", X, 2), "input", set()),
        (Case("clamp", X, 0.7, 1.2), "input", {"input"}),
        (Case("clamp", X, X - 1, 1.2 * X), "input", {"input", "min", "max"}),
        (Case("Tensor.masked_fill", X, MASK, 0.0), "input", {"mask"}),
        (Case("where", MASK, X, 0.0), "input", {"condition"}),
        (Case("max", X), "input", {"input", 0}),
        (Case("max", X, 1), "input", {1}),
        (Case("max", X, X), "input", {"input", "dim"}),
        (Case(F + "cross_entropy", floats(2, 4), ROWS), "input", {"target"}),
        (Case(F + "pad", IMAGE, (1, 1, 1, 1)), "input", set()),
        (Case(F + "pad", IMAGE, (1, 1, 1, 1), mode="reflect"), "input", {"input"}),
        (Case("Linear", X, settings=LINEAR), "weight bias", {"input"}),
        (Case("Linear", X, settings=LINEAR), "input weight bias", {"input", "weight"}),
        (Case("Linear", X, settings=LINEAR), "input", {"weight"}),
        (Case("Conv2d", IMAGE, settings=CONVOLUTION), "weight bias", {"input", "weight"}),
        (Case("Conv2d", IMAGE, settings=CONVOLUTION), "input", {"input", "weight"}),
        (Case("ReLU", X, settings={}), "input", {0}),
        (Case("tanh", X), "input", {0}),
        (Case("sigmoid", X), "input", {0}),
        (Case("softmax", X, 1), "input", {0}),
        (Case("GELU", X, settings={}), "input", {"input"}),
        (Case("LeakyReLU", X, settings={}), "input", {"input"}),
        (Case("LeakyReLU", X, settings={"inplace": True}), "input", {0}),
        (Case("GRU", STEPS, settings=RECURRENT), "input", {"other_weights"}),
        pytest.param(
            Case("LSTM", STEPS, (STATE, STATE), settings=RECURRENT),
            "other_weights",
            {"input", "hx", "other_weights", 0},
            marks=needs_mkldnn,
        ),
    ],
    ids=lambda value: repr(sorted(map(str, value)) if isinstance(value, set) else value),
)
def test_what_is_saved(case, needing, saved):
    behaviour, needing = case.predicted(), frozenset(needing.split())
    predicted = behaviour.saved(needing)
    assert {*predicted.operands, *predicted.results} == saved
    unwritten = [name for name in behaviour.operands if name not in behaviour.writes]
    targets = itertools.chain(unwritten, range(len(behaviour.results)))
    assert {t for t in targets if write_breaks_backward(case, needing, t)} == saved


@pytest.mark.parametrize(
    ("case", "alias"),
    [
        (Case("Tensor.view", X, (-1,)), Alias.VIEW),
        (Case("Tensor.narrow", X, 0, 0, 1), Alias.VIEW),
        (Case("Tensor.tensor_split", X, 2), Alias.VIEW),
        (Case("Tensor.reshape", X, (-1,)), Alias.VIEW_IF_CONTIGUOUS),
        (Case("Flatten", IMAGE, settings={}), Alias.VIEW_IF_CONTIGUOUS),
        (Case("Tensor.chunk", X, 2), Alias.SIBLING_VIEW),
        (Case("Tensor.split", X, 2), Alias.SIBLING_VIEW),
        (Case("Tensor.unbind", X), Alias.SIBLING_VIEW),
        (Case("Dropout", X, settings={"training": False}), Alias.SAME),
        (Case("Dropout", X, settings={"p": 0.0}), Alias.SAME),
        (Case("Dropout", X, settings={}), Alias.NONE),
        (Case("Tensor.index_select", X, 0, ROWS), Alias.NONE),
    ],
    ids=lambda value: repr(sorted(map(str, value)) if isinstance(value, set) else value),
)
def test_aliases(case, alias):
    assert case.predicted().results[0].alias is alias
    operands, (result, *_) = case.run({"input"})
    (operand,) = operands["input"]
    assert (result is operand) == (alias is Alias.SAME)
    if alias is Alias.SIBLING_VIEW:
        with pytest.raises(RuntimeError, match="is a view and is being modified inplace"):
            result.add_(1)
    else:
        result.add_(1)
        assert (operand._version > case.versions["input"]) == (alias is not Alias.NONE)


EMBEDDING = {"num_embeddings": 3, "embedding_dim": 4}


@pytest.mark.parametrize(
    ("case", "writes"),
    [
        (Case("Tensor.unsqueeze_", X, 0), {"input"}),
        (Case("Tensor.masked_fill_", X, torch.zeros_like(MASK), 0.0), {"input"}),
        (Case("Tensor.copy_", X, X), {"input"}),
        (Case("Embedding", ROWS, settings=EMBEDDING | {"max_norm": 1.0}), {"weight"}),
        (Case("Embedding", ROWS, settings=EMBEDDING), set()),
        (Case("BatchNorm2d", IMAGE, settings={"num_features": 3}), set()),
        (Case(F + "dropout", X, inplace=True), {"input"}),
        (Case(F + "dropout", X, inplace=True, training=False), set()),
    ],
    ids=lambda value: repr(sorted(map(str, value)) if isinstance(value, set) else value),
)
def test_writes(case, writes):
    behaviour = case.predicted()
    assert set(behaviour.writes) == writes
    operands, _ = case.run()
    assert {n for n in behaviour.operands if operands[n][0]._version > case.versions[n]} == writes


# How the reader chooses among variants.


def behaviour_of(name, **arguments):
    return operator(f"torch.{name}").behaviour(arguments)


def test_names_that_were_not_measured():
    assert operator("torch.no_such_function") is None
    assert layer("NoSuchLayer") is None
    assert behaviour_of("relu", input=TENSOR, surprise=TENSOR) is None


def test_flags_that_were_not_measured_together_have_no_answer():
    assert behaviour_of("norm", input=TENSOR, p="nuc")
    assert behaviour_of("norm", input=TENSOR, p="nuc", dim=(1, 2)) is None


def test_operands_keep_the_callers_spelling():
    behaviour = behaviour_of("max", self=TENSOR, other=TENSOR)
    assert behaviour.operands == ("self", "other")
    assert behaviour.saved(frozenset({"other"})).operands == ("self", "other")
    assert behaviour_of("max", input=TENSOR, axis=1).fields == ("values", "indices")
    assert behaviour_of("einsum", equation="i,i", **{"*operands": TENSORS}).operands == (
        "*operands",
    )


def test_an_unknown_operand_may_be_a_number():
    needing = frozenset({"input"})
    assert behaviour_of("pow", input=TENSOR, exponent=TENSOR).saved(needing).results == (0,)
    unknown = behaviour_of("pow", input=TENSOR, exponent=UNKNOWN)
    assert unknown.saved(needing) == Saved(("input", "exponent"), (), frees=True)


def test_an_unknown_that_may_be_a_dimension_or_a_tensor_has_no_answer():
    assert behaviour_of("max", input=TENSOR, dim=UNKNOWN) is None
    assert behaviour_of("sum", input=TENSOR, dim=UNKNOWN).results[0].shape == "reduction"


def test_overloads_that_differ_in_which_arguments_are_given():
    assert behaviour_of("where", condition=TENSOR).structure == "many"
    assert behaviour_of("where", condition=TENSOR, input=1.0, other=0.0).structure == 0
    assert behaviour_of("where", condition=TENSOR, input=UNKNOWN, other=UNKNOWN).structure == 0
    assert behaviour_of("median", input=TENSOR, dim=UNKNOWN).structure == (0, 1)


def test_an_unknown_flag_leaves_what_is_common():
    behaviour = behaviour_of(F + "relu", input=TENSOR, inplace=UNKNOWN)
    assert (behaviour.writes, behaviour.results[0].alias) == ((), Alias.NONE)
    assert behaviour.saved(frozenset({"input"})).results == (0,)
    assert not behaviour_of(F + "dropout", input=TENSOR, p=UNKNOWN).saved_for["input"].frees


def test_results():
    assert behaviour_of("argmax", input=TENSOR).results[0].dtype == "int64"
    assert not behaviour_of("zeros_like", input=TENSOR).results[0].differentiable
    assert behaviour_of("Tensor.view_as", input=TENSOR, other=TENSOR).differentiable == {"input"}
    assert behaviour_of("nonzero", input=TENSOR, as_tuple=True).structure == "many"
    assert layer("LSTM").behaviour({}, {"input": TENSOR}).structure == (0, (1, 2))
    for reduction, shape in (("mean", "scalar"), ("none", "broadcast")):
        loss = behaviour_of(F + "mse_loss", input=TENSOR, target=TENSOR, reduction=reduction)
        assert loss.results[0].shape == shape


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("Linear", LINEAR),
        ("Linear", LINEAR | {"bias": False}),
        ("BatchNorm2d", {"num_features": 3}),
        ("BatchNorm2d", {"num_features": 3, "affine": False, "track_running_stats": False}),
        ("InstanceNorm2d", {"num_features": 3}),
    ],
)
def test_weights_and_buffers(name, settings):
    module = getattr(nn, name)(**settings)
    assert layer(name).weights(settings) == tuple(dict(module.named_parameters()))
    assert layer(name).buffers(settings) == tuple(dict(module.named_buffers()))


def test_signatures():
    assert operator("torch.Tensor.view").parameters == ("input", "*size")
    assert operator("torch.nn.functional.dropout").defaults["p"] == 0.5
    assert layer("RNN").parameters[:4] == (
        "input_size",
        "hidden_size",
        "num_layers",
        "nonlinearity",
    )
    assert "_ConvNd" in layer("Conv2d").bases
    assert {"grad", "backward", "mT"} <= tensor_attribute_names()
