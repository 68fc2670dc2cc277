"""view-modified: a write to a view whose history PyTorch will not rewrite."""

from __future__ import annotations

from collections.abc import Iterator

from tapecheck.autograd.facts import ViewWrite
from tapecheck.autograd.graph import ViewKind
from tapecheck.checks.credibility import is_no_write_to_data
from tapecheck.checks.evidence import Diagnosis, Evidence, Mark, Proposal, quote
from tapecheck.checks.fixes import aliases, inline_edits, writes
from tapecheck.checks.rule import Rule
from tapecheck.interpreter.values.origins import INSTALLED

KINDS = {
    ViewKind.PLAIN: "a view",
    ViewKind.SIBLING: "one of several views",
    ViewKind.UNRECORDED: "a view made under `no_grad`",
    ViewKind.CUSTOM: "a view returned by a custom `Function`",
    ViewKind.HOOKED: "a view made for a module's backward hook",
}


def diagnose(fact: ViewWrite, evidence: Evidence) -> Diagnosis:
    write = fact.base_write.moment if fact.base_write else fact.moment
    target = None if write.actor else writes.written_by(write)
    made = fact.viewed_at.site
    view = f"{KINDS[fact.kind]}, from {evidence.line(made)}"
    related = [Mark(made, "makes the view")]
    culprit = Mark(write.site, "raises here", raises=True)
    name = quote(target) if target else "its input"
    if write.origin is INSTALLED and writes.inplace_switch(write) is None:
        name = "a tensor"
        if fact.kind is ViewKind.HOOKED and not fact.base_write:
            return _hooked_in_a_library(fact, evidence)
    if fact.operation == "detach_":
        message = f"{name} is {view}, and a view cannot be detached in place"
        advice = "assign the result of `detach()` instead"
        return Diagnosis(
            message,
            culprit,
            related,
            advice,
            lambda: writes.rebind_instead(write.site, "detach"),
        )
    message = f"{quote(write.site)} writes {name} in place, but that is {view}"
    if write.actor is not None and (switch := writes.inplace_switch(write)) is not None:
        message = f"{quote(switch.parent)} writes its input in place, but that is {view}"
        related.append(culprit)
        culprit = Mark(switch.parent, "works in place")
    if fact.base_write:
        message = (
            f"{quote(write.site)} writes the base of {view}, "
            f"which {evidence.line(fact.moment)} then uses"
        )
        culprit = Mark(write.site, "writes its base")
        related.append(Mark(fact.moment.site, "raises here", raises=True))

    def propose() -> Iterator[Proposal | None]:
        written = writes.written_by(write)
        readers = aliases.readers(write, evidence.trace_target(written, write) if written else [])
        yield from readers.judge([writes.out_of_place(write), *writes.clones_before(write)])
        if fact.kind is ViewKind.UNRECORDED and not fact.base_write:
            yield writes.without_recording(write.site.statement, "Write it")
        elif fact.kind is not ViewKind.SIBLING and isinstance(made.node, inline_edits.ATOMS):
            title = f"Clone {quote(made)}, so that it is no view; {writes.SAME_GRADIENTS}"
            yield Proposal(title, inline_edits.suffixed(made, ".clone()"), True)

    advice = "use the out-of-place form, or clone the view first"
    return Diagnosis(message, culprit, related, advice, propose)


def _hooked_in_a_library(fact: ViewWrite, evidence: Evidence) -> Diagnosis:
    """The write is the library's, so only the hook can be changed."""
    hook, call = fact.viewed_at.site, fact.moment.site
    message = (
        f"the backward hook makes a view of a tensor that the library's code then writes in place, "
        f"in {quote(call)} on {evidence.line(call)}"
    )
    advice = "hook the result with `Tensor.register_hook`, or hook a module that no write follows"
    related = [Mark(call, "raises here", raises=True)]
    return Diagnosis(message, Mark(hook, "makes the view"), related, advice)


RULE = Rule(
    "view-modified",
    ViewWrite,
    diagnose,
    is_no_write_to_data,
    lambda fact: (fact.moment.site.statement, None),
)
