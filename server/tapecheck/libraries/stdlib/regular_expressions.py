"""`re.sub` on constants, with which programs tidy a name before they look it up."""

from __future__ import annotations

import re
import warnings

from tapecheck.interpreter.values.constants import bounded
from tapecheck.interpreter.values.objects import Call, Model, Unknown, Value

LONGEST_TEXT = 128
# Without groups or counts, and with one repetition at most, matching cannot take long.
QUICK_PATTERN = re.compile(r"[^(){}*+?]*[*+?]?[^(){}*+?]*")


def _substitute(call: Call) -> Value:
    texts = [text for text in call.args if isinstance(text, str) and len(text) <= LONGEST_TEXT]
    if len(texts) == len(call.values) == 3 and QUICK_PATTERN.fullmatch(texts[0]):
        try:
            with warnings.catch_warnings(action="ignore"):
                return bounded(call.vm, re.sub(texts[0], texts[1], texts[2]))
        except (re.error, IndexError):
            pass
    return call.vm.host.call_unknown(Unknown("re.sub"), call)


MODELS: dict[str, Model] = {"re.sub": _substitute}
