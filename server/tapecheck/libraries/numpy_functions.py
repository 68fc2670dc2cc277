"""The functions of NumPy that turn a tensor into an array, or that work out a layer count."""

from __future__ import annotations

import math
from collections.abc import Callable

from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.objects import (
    Call,
    Model,
    Value,
    is_number,
)
from tapecheck.libraries.stdlib.builtin_functions import folding
from tapecheck.libraries.torch.nested_values import cut_in, parts
from tapecheck.libraries.torch.state import runtime
from tapecheck.libraries.torch.tensor import methods
from tapecheck.libraries.torch.tensor.value import TensorValue
from tapecheck.libraries.torch.usage_of_unknowns import graphless
from tapecheck.source.module import called_name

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


def _on_a_number(function: Callable[[float], float]) -> Model:
    """As in `int(np.log2(size))`. Elsewhere the result may be asked for what only arrays have."""

    def model(call: Call) -> Value:
        if is_number(call.get(0)):
            if any(called_name(outer.node) == "int" for outer in call.vm.site.ancestors()):
                return folding(function)(call)
        return _converting_to_array(True)(call)

    return model


MODELS: dict[str, Model] = {
    **{f"numpy.{name}": _converting_to_array(True) for name in NUMPY_CONVERSIONS},
    **{f"numpy.{name}": _converting_to_array(False) for name in NUMPY_REDUCTIONS},
    **{
        f"numpy.{function.__name__}": _on_a_number(function)
        for function in (math.log, math.log2, math.sqrt, math.ceil, math.floor)
    },
}
