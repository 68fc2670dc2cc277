"""The facts that are to be cured, and the edits that may do it."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise

from tapecheck.autograd.facts import Fact, GraphFailure, InferenceUse, LeafWrite
from tapecheck.checks.evidence import Proposal
from tapecheck.checks.fixes.verification.enclosures import Enclosure, Function, enclosure_of
from tapecheck.checks.fixes.verification.forgiving import leaves_in_the_way
from tapecheck.runs.running import Run
from tapecheck.source.module import Site, has_position
from tapecheck.source.text import Edit


class Target:
    """A fact, with the run that shows it. Its candidates are built as they are asked for."""

    def __init__(self, run: Run, fact: Fact, proposals: Iterable[Proposal | None]) -> None:
        self.run = run
        self.fact = fact
        self._proposals = (proposal for proposal in proposals if proposal and proposal.edits)
        self._built: list[Candidate] = []

    def candidate(self, rank: int) -> Candidate | None:
        while len(self._built) <= rank and (proposal := next(self._proposals, None)):
            self._built.append(Candidate(self, proposal))
        return self._built[rank] if rank < len(self._built) else None

    @property
    def is_a_refusal(self) -> bool:
        """PyTorch refuses to do something, which a plain run therefore lacks."""
        return isinstance(self.fact, (LeafWrite, InferenceUse)) or bool(
            leaves_in_the_way(self.fact)
        )

    @property
    def place(self) -> Site | None:
        """Where a transcript notes what forgiving it loses. A failed backward loses nothing."""
        fact = self.fact
        site: Site = (fact.mode_set_at if isinstance(fact, InferenceUse) else fact.moment).site
        return None if isinstance(fact, GraphFailure) else site


class Candidate:
    def __init__(self, target: Target, proposal: Proposal) -> None:
        self.target = target
        self.proposal = proposal
        self.edits = tuple(dict.fromkeys(proposal.edits))

    @property
    def overlaps_itself(self) -> bool:
        ordered = sorted(self.edits, key=lambda edit: (edit.path, edit.start, edit.end))
        return any(a.path == b.path and a.end > b.start for a, b in pairwise(ordered))

    @cached_property
    def enclosures(self) -> dict[Edit, Enclosure]:
        module = self.target.run.reader.programs.module
        return {edit: enclosure_of(edit, module(edit.path)) for edit in self.edits}

    @cached_property
    def functions(self) -> set[Function]:
        """Those whose bodies it edits."""
        return {each.function for each in self.enclosures.values() if each.function}

    @cached_property
    def outer_edits(self) -> set[Edit]:
        """Those in no function's body, such as an added import."""
        return {edit for edit, each in self.enclosures.items() if not each.function}

    def may_matter_to(self, run: Run) -> bool:
        """That is a run of the original."""
        return any(each.may_be_entered_by(run) for each in self._places)

    @cached_property
    def _places(self) -> list[Enclosure]:
        places = list(self.enclosures.values())
        if site := self.target.place:
            start = site.span.start if has_position(site.node) else 0
            places.append(enclosure_of(Edit(site.module.path, start, start, ""), site.module))
        return places


def adds_an_import(edit: Edit) -> bool:
    """Several fixes may need the same one."""
    return edit.start == edit.end and edit.new_text.lstrip().startswith("import ")
