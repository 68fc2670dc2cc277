"""How a notebook's unread code, and the order in which its cells ran, weaken a finding."""

from __future__ import annotations

from collections.abc import Iterator

from tapecheck.autograd import facts
from tapecheck.autograd.assumptions import Assumption, Claim
from tapecheck.autograd.facts import Fact
from tapecheck.checks.evidence import Diagnosis, Premise, Proposal
from tapecheck.checks.findings import Severity
from tapecheck.runs.notebook_cells import Story, is_broken
from tapecheck.runs.running import Run

TOP_TO_BOTTOM = Premise("the cells run from top to bottom")
# These say that nothing used a graph afterwards.
IN_HINDSIGHT = (facts.Accumulation, facts.NeedlessRetain)


def with_unread_code(
    assumptions: list[Assumption], fact: Fact, run: Run
) -> list[Assumption] | None:
    """None if the fact may well come of what was not read."""
    story = Story(run, fact.moments)
    if story.unread_within():
        return None
    if isinstance(fact, IN_HINDSIGHT) and story.unread_after():
        return None
    found = [*assumptions, *(Assumption(Claim.CHANGES_NOTHING, g) for g in story.unread_before())]
    if any(each.gap is not None and is_broken(each.gap) for each in found):
        return None
    return list(dict.fromkeys(found))


def weaken(diagnosis: Diagnosis, fact: Fact, run: Run) -> None:
    """No fix is safe if code that was not read, or not run in this order, meets its variables."""
    story, propose = Story(run, fact.moments), diagnosis.propose
    if story.may_have_run_otherwise():
        if diagnosis.severity is not Severity.INFO:
            diagnosis.premises = [*diagnosis.premises, TOP_TO_BOTTOM]
        doubt = "the cells were last run in another order"
    elif story.unread_before() or story.unread_after():
        doubt = "code that was not read uses these variables"
    else:
        return

    def as_decisions() -> Iterator[Proposal | None]:
        for proposal in propose():
            if proposal is not None and proposal.may_be_safe:
                action = proposal.title.rpartition("; ")[0] or proposal.title
                proposal = proposal._replace(title=f"{action}; {doubt}", may_be_safe=False)
            yield proposal

    diagnosis.propose = as_decisions
