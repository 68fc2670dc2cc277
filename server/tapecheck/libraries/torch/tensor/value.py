"""Where the tape's tensors meet the interpreter's values."""

from __future__ import annotations

from collections.abc import Callable

from tapecheck.autograd.graph import Counter, Tensor
from tapecheck.interpreter.values.objects import Call, Object, Value


class TensorValue(Tensor, Object):
    """What the models take and give. `methods` says what syntax does to one."""

    extras: dict[str, Value] | None = None  # attributes that the program set, and our guesses
    data_aliases: list[Counter] | None = None  # of what `.data` has given
    has_other_data = False  # `.data` was assigned, perhaps with another shape

    def predates(self, time: int) -> bool:
        return self.node is not None and self.node.moment.time < time


# Takes the receiver, and a call that still has it first, so that positions are those of torch.
TensorMethod = Callable[[TensorValue, Call], Value]


def value_of(tensor: Tensor) -> TensorValue:
    """For a tensor that was read back from the graph. A run's tape makes no other kind."""
    assert isinstance(tensor, TensorValue)
    return tensor
