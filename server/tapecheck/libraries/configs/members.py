"""Every member of a configuration library that we model natively, by its full name."""

from __future__ import annotations

from tapecheck.interpreter.values.objects import Model
from tapecheck.libraries.configs import (
    command_words,
    dataclass_options,
    hydra_composition,
    hydra_instantiation,
    intrinsics,
    omegaconf_functions,
    python_files,
    reading,
)

MODELS: dict[str, Model] = {
    "ast.literal_eval": command_words.evaluate_literal,
    **dataclass_options.MODELS,
    **hydra_composition.MODELS,
    **hydra_instantiation.MODELS,
    **intrinsics.MODELS,
    **omegaconf_functions.MODELS,
    **python_files.MODELS,
    **reading.MODELS,
}
