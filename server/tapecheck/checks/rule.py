"""What a rule is. Each module in `rules/` defines one, as `RULE`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from tapecheck.autograd.facts import Fact, Failure, ModifiedSave, UntrackedWrite
from tapecheck.checks.evidence import Diagnosis, Evidence
from tapecheck.runs.running import Run
from tapecheck.source.module import Site

Taken = TypeVar("Taken", bound=Fact)
Cause = tuple[Site, Site | None]


def _always(fact: Fact, run: Run) -> bool:
    return True


def _its_place(fact: Fact) -> Cause:
    return fact.moment.site, None


def by_the_write(fact: ModifiedSave | UntrackedWrite) -> Cause:
    """Any number of steps are one cause."""
    return fact.moment.site, None if fact.write.operation == "step" else fact.write.moment.site


@dataclass(frozen=True)
class Rule(Generic[Taken]):
    name: str
    takes: type[Taken]
    diagnose: Callable[[Taken, Evidence], Diagnosis | None]
    is_credible: Callable[[Taken, Run], bool] = _always
    cause: Callable[[Taken], Cause] = _its_place  # facts with the same cause are one finding
    # It says that something did not happen, which a guess or a gap can easily make untrue.
    is_about_absence: bool = False
    is_about_one_line: bool = False  # so it holds whatever the run did before
    holds_on_any_path: bool = False  # though it raises nothing, a further run may tell it

    @property
    def predicts_an_exception(self) -> bool:
        return issubclass(self.takes, Failure)
