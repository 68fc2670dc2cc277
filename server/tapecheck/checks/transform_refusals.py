"""The findings inside `torch.func`'s transforms, under the names of the rules nearest to them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tapecheck.autograd import transforms
from tapecheck.autograd.transforms import CapturedWrite, TransformRefusal
from tapecheck.checks.evidence import Diagnosis, Evidence, Mark, Proposal, quote
from tapecheck.checks.fixes import inline_edits
from tapecheck.checks.rule import Cause, Rule
from tapecheck.interpreter.values.classes import Instance
from tapecheck.source.module import called_name, is_store

# For each kind of fact: its rule, what the code does, and what to do about it.
KINDS: dict[type[TransformRefusal], tuple[str, str, str]] = {
    transforms.CapturedWrite: (
        "leaf-modified",
        "writes a tensor from outside the function",
        "pass that tensor as an argument, or return its new value",
    ),
    transforms.NumbersInTransform: (
        "needs-detach",
        "asks for a tensor's numbers",
        "keep it a tensor inside the function, and choose with `torch.where`",
    ),
    transforms.BackwardInTransform: (
        "no-graph",
        "runs a backward",
        "differentiate with `torch.func.grad` or `vjp` there, or after the transform",
    ),
    transforms.LeafInTransform: (
        "not-a-leaf",
        "sets `requires_grad`",
        "remove it; the transform decides what needs gradients",
    ),
}


def _diagnose(fact: TransformRefusal, evidence: Evidence) -> Diagnosis:
    if isinstance(fact, CapturedWrite) and fact.is_of_statistics:
        return _of_statistics(fact, evidence)
    site, entered = fact.moment.site, fact.entered_at.site
    site = site.statement if is_store(site.node) else site
    _, act, advice = KINDS[type(fact)]
    message = (
        f"{quote(site)} {act}, which `{fact.transform}` on {evidence.line(entered)} does not allow"
    )
    related = [Mark(entered, "the transform starts here")]
    return Diagnosis(message, Mark(site, "raises here", raises=True), related, advice)


def _of_statistics(fact: CapturedWrite, evidence: Evidence) -> Diagnosis:
    layer, entered = fact.moment.actor, fact.entered_at.site
    assert isinstance(layer, Instance)
    message = (
        f"{quote(layer.created)} of {evidence.line(layer.created)} updates its running statistics "
        f"in train mode, which `{fact.transform}` does not allow"
    )

    def propose() -> Iterator[Proposal]:
        if "BatchNorm" in called_name(layer.created.node):
            edits = inline_edits.set_keyword(layer.created, "track_running_stats", "False")
            title = "Pass `track_running_stats=False`; eval mode then uses each batch's statistics"
            yield Proposal(title, edits, False)

    related = [Mark(layer.created, "keeps statistics"), Mark(fact.moment.site, "raises here", True)]
    advice = "call `eval()` on the model first, or build the layer with `track_running_stats=False`"
    return Diagnosis(message, Mark(entered, "runs it in train mode"), related, advice, propose)


def _of_a_non_scalar(fact: TransformRefusal, evidence: Evidence) -> Diagnosis:
    call = fact.moment.site
    message = f"the function in {quote(call)} returns no scalar, which `{fact.transform}` needs"
    advice = "reduce its result with `sum()` or `mean()`, or use `jacrev`"
    return Diagnosis(message, Mark(call, "raises here", raises=True), [], advice)


def _its_place(fact: TransformRefusal) -> Cause:
    """All the batch norms of one model are one cause."""
    is_shared = isinstance(fact, CapturedWrite) and fact.is_of_statistics
    return (fact.entered_at if is_shared else fact.moment).site, None


RULES: tuple[Rule[Any], ...] = (
    *(
        Rule(name, kind, _diagnose, cause=_its_place, is_about_absence=True)
        for kind, (name, _, _) in KINDS.items()
    ),
    Rule("non-scalar-backward", transforms.NonScalarInTransform, _of_a_non_scalar),
)
