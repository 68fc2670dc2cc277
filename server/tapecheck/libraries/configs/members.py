"""Every member of a configuration library that we model natively, by its full name."""

from __future__ import annotations

from tapecheck.interpreter.values.objects import Model
from tapecheck.libraries.configs import reading

MODELS: dict[str, Model] = {
    **reading.MODELS,
}
