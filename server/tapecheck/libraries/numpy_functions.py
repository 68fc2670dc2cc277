"""The functions of NumPy that turn a tensor into an array."""

from __future__ import annotations

from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.objects import (
    Call,
    Model,
    Value,
)
from tapecheck.libraries.torch.nested_values import cut_in, parts
from tapecheck.libraries.torch.state import runtime
from tapecheck.libraries.torch.tensor import methods
from tapecheck.libraries.torch.tensor.value import TensorValue
from tapecheck.libraries.torch.usage_of_unknowns import graphless

NUMPY_CONVERSIONS = ("array", "asarray", "log", "log2", "log10", "exp", "sqrt", "abs", "isnan")
NUMPY_REDUCTIONS = (
    *("sum", "mean", "average", "std", "var", "median", "min", "max", "argmin", "argmax"),
    *("stack", "concatenate", "vstack", "hstack", "cumsum"),
)


def _converting_to_array(takes_a_tensor: bool) -> Model:
    """NumPy's reductions hand a lone tensor back to torch, but convert those in a list."""

    def model(call: Call) -> Value:
        data = call.get(0)
        if takes_a_tensor or isinstance(data, (List, tuple)):
            for part in parts(data):
                if isinstance(part, TensorValue):
                    runtime(call.vm).tape.note_hazard()
                    if part.needs_grad:
                        return methods.method("numpy")(part, Call(call.vm, [part], {}))
        return graphless(cut_in(call.vm, data, "item"))

    return model


MODELS: dict[str, Model] = {
    **{f"numpy.{name}": _converting_to_array(True) for name in NUMPY_CONVERSIONS},
    **{f"numpy.{name}": _converting_to_array(False) for name in NUMPY_REDUCTIONS},
}
