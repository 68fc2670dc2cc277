"""What a traceback says, in the project's terms."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from tapecheck.workspace.why.explanation import Remark


@dataclass(frozen=True)
class Stop:
    """A frame of the traceback that lies in the project."""

    path: Path
    line: int  # as the syntax tree counts it today, so through all of a notebook's cells
    function: str  # `<module>` outside any


@dataclass(frozen=True)
class Symptom:
    """What PyTorch's message gives away."""

    rules: tuple[str, ...]  # those that predict it
    node: str = ""  # in "output 0 of TanhBackward0"; by release also `TanhBackward` or `Tanh`
    output: int | None = None
    shape: tuple[int, ...] | None = None
    device: str = ""  # "cpu" or "cuda", by the tensor's type
    version: int | None = None
    expected_version: int | None = None
    parameters: tuple[str, ...] = ()  # that DDP names
    parameter_indices: tuple[int, ...] = ()
    failed_node: str = ""  # in anomaly mode: "Error detected in MulBackward0"
    text: str = ""  # the message itself
    is_in_a_checkpoint: bool = False  # it was raised in a reentrant checkpoint's own backward
    is_certain: bool = True  # False for an error about a `None` that may be no gradient


@dataclass(frozen=True)
class Clues:
    symptom: Symptom
    stops: tuple[Stop, ...]  # outermost first, and never empty
    forward: tuple[Stop, ...] = ()  # anomaly mode's trace of the call that built the failed node
    is_edited: bool = False  # the line that raised is not as the log quotes it
    shows_the_backward: bool = True  # or else `stops` are those of `forward`
    remarks: tuple[Remark, ...] = ()  # where the code is no longer as the log quotes it
