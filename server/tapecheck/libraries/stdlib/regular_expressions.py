"""`re` on short constants, with which programs tidy a name or sort out a setting."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable

from tapecheck.interpreter.values.constants import bounded
from tapecheck.interpreter.values.objects import Call, Model, Unknown, Value

LONGEST_TEXT = 128
MOST_REPETITIONS = 3
TRIES_A_STEP = 2000
ONE_CHARACTER = re.compile(r"\\[^1-9]|\[[^\]\\]*(?:\\.[^\]\\]*)*\]")
# Without these, the time that matching takes is a small power of the text's length.
MAY_TAKE_LONG = re.compile(r"[{|\\]|\(\?|\)[*+?]")


def _on_constants(name: str, count: int, compute: Callable[..., Value]) -> Model:
    def model(call: Call) -> Value:
        texts = [text for text in call.args if isinstance(text, str) and len(text) <= LONGEST_TEXT]
        if len(texts) == len(call.values) == count:
            shape = ONE_CHARACTER.sub(".", texts[0])
            repetitions = sum(map(shape.count, "*+?"))
            if repetitions <= MOST_REPETITIONS and not MAY_TAKE_LONG.search(shape):
                call.vm.tick(len(texts[-1]) ** repetitions // TRIES_A_STEP)
                try:
                    with warnings.catch_warnings(action="ignore"):
                        return bounded(call.vm, compute(*texts))
                except (re.error, IndexError):
                    pass
        return call.vm.host.call_unknown(Unknown(f"re.{name}"), call)

    return model


def _whether(find: Callable[[str, str], object]) -> Callable[[str, str], Value]:
    def compute(pattern: str, text: str) -> Value:
        (match := Unknown()).answer = True
        return match if find(pattern, text) else None

    return compute


MODELS: dict[str, Model] = {
    "re.sub": _on_constants("sub", 3, re.sub),
    **{
        f"re.{find.__name__}": _on_constants(find.__name__, 2, _whether(find))
        for find in (re.match, re.search, re.fullmatch)
    },
}
