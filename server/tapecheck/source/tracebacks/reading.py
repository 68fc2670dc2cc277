"""The tracebacks in a log, from all of its processes."""

from __future__ import annotations

import re
from dataclasses import replace
from operator import itemgetter

from tapecheck.source.tracebacks.assembling import assembled
from tapecheck.source.tracebacks.excerpts import blocks_of, excerpt
from tapecheck.source.tracebacks.frames import ForwardTrace, Traceback
from tapecheck.source.tracebacks.streams import streams_in

_BACKWARD = re.compile(r"backward|grad\b")


def tracebacks_in(log: str) -> list[Traceback]:
    """In the log's order. An error's line without frames is one too."""
    found = [each for stream in streams_in(log) for each in assembled(stream)]
    return _without_repetitions(_with_forward_traces(sorted(found, key=itemgetter(0))))


def _with_forward_traces(found: list[tuple[int, Traceback | ForwardTrace]]) -> list[Traceback]:
    """A trace belongs to the next error of a backward. A notebook may show it after that error."""
    tracebacks: list[Traceback] = []
    pending = ForwardTrace()
    for _, each in found:
        if isinstance(each, ForwardTrace):
            last = tracebacks[-1] if tracebacks else None
            if last and not last.forward.frames and "backtrace further above" in last.message:
                tracebacks[-1] = replace(last, forward=each)
            pending = each
        elif not each.frames:
            tracebacks.append(replace(each, forward=pending))
        elif not any(_BACKWARD.search(f"{frame.function} {frame.code}") for frame in each.frames):
            tracebacks.append(each)
        else:
            is_traced = "enable anomaly detection" not in each.message
            tracebacks.append(replace(each, forward=pending) if is_traced else each)
            pending = ForwardTrace()
    return tracebacks


def _without_repetitions(tracebacks: list[Traceback]) -> list[Traceback]:
    """Each rank prints the error, and a launcher prints it again with fewer frames."""
    kept: dict[object, Traceback] = {}
    for each in tracebacks:
        key = each.error, each.first_line, each.frames[-1:]
        earlier = kept.pop(key, None)
        if earlier and earlier.frames[-len(each.frames) :] == each.frames:
            forward = each.forward if each.forward.frames else earlier.forward
            kept[key] = replace(earlier, forward=forward)
        else:
            kept[key] = each
    return list(kept.values())


def holds_a_traceback(text: str) -> bool:
    return any(each.frames for each in tracebacks_in(excerpt(blocks_of(text), lambda _: False)))
