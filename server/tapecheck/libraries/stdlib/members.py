"""Every member of the standard library that we model, by its full name."""

from __future__ import annotations

import math

from tapecheck.interpreter.values.objects import Model, Value
from tapecheck.libraries.stdlib import (
    absl_flags,
    argparse_parsing,
    builtin_functions,
    collection_classes,
    computed_names,
    copying,
    dynamic_imports,
    file_paths,
    function_tools,
    iteration_tools,
    record_classes,
    regular_expressions,
)
from tapecheck.libraries.stdlib.builtin_functions import folding, leave, some_text

MODELS: dict[str, Model] = {
    **absl_flags.MODELS,
    **argparse_parsing.MODELS,
    **builtin_functions.MODELS,
    **collection_classes.MODELS,
    **computed_names.MODELS,
    **copying.MODELS,
    **dynamic_imports.MODELS,
    **regular_expressions.MODELS,
    **file_paths.MODELS,
    **function_tools.MODELS,
    **iteration_tools.MODELS,
    **record_classes.MODELS,
    **{
        f"math.{f.__name__}": folding(f)
        for f in (math.sqrt, math.ceil, math.floor, math.log, math.log2)
    },
    **dict.fromkeys(("tempfile.TemporaryDirectory", "tempfile.mkdtemp"), some_text),
    "sys.exit": leave,
}
CONSTANTS: dict[str, Value] = {
    **dynamic_imports.CONSTANTS,
    **argparse_parsing.CONSTANTS,
    "math.pi": math.pi,
    "math.inf": math.inf,
    "typing.TYPE_CHECKING": False,
    "builtins.Ellipsis": ...,
}
