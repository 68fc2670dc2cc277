"""non-scalar-backward: a backward from several values, with no gradient given."""

from __future__ import annotations

from collections.abc import Iterator

from tapecheck.autograd.facts import NonScalarRoot
from tapecheck.checks.credibility import is_in_training
from tapecheck.checks.evidence import Diagnosis, Evidence, Mark, Proposal, loss_name, loss_of, quote
from tapecheck.checks.fixes import inline_edits
from tapecheck.checks.rule import Rule

EFFECTS = {"mean": "gradients are averaged", "sum": "gradients are added up"}


def diagnose(fact: NonScalarRoot, evidence: Evidence) -> Diagnosis:
    call, root = fact.moment.site, loss_of(fact.moment) or fact.created.site
    shape = ", ".join(str(size) if type(size) is int else "?" for size in fact.shape)
    size = f"shape [{shape}]" if fact.shape else "a value for each sample"
    message = f"{loss_name(fact.moment)} has {size}, but backward needs a single value"

    def propose() -> Iterator[Proposal]:
        # A loss is usually averaged; the gradient of each sample's score is that of their sum.
        for name in ("mean", "sum") if evidence.state.training.owned else ("sum", "mean"):
            title = f"Take the `{name}()` of {quote(root)}; {EFFECTS[name]}"
            yield Proposal(title, inline_edits.suffixed(root, f".{name}()"), False)

    related = [Mark(fact.created.site, "computed here")]
    advice = "reduce it with `mean()` or `sum()`, or pass a gradient"
    return Diagnosis(message, Mark(call, "raises here", True), related, advice, propose)


RULE = Rule("non-scalar-backward", NonScalarRoot, diagnose, is_in_training)
