"""The runs of one entry point: one for each launch, and further ones within a budget."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from tapecheck.checks.evidence import Diagnosis
from tapecheck.incremental.programs import Programs
from tapecheck.interpreter.paths.chooser import Flip
from tapecheck.libraries.torch.platforms import Platform
from tapecheck.runs.backward_status import Status
from tapecheck.runs.horizons import Horizon
from tapecheck.runs.limits import ENTRY_STEPS, LAUNCH_STEPS, MOST_RUNS
from tapecheck.runs.scenarios import Entry, Scenario
from tapecheck.source.launches.given import rejected
from tapecheck.source.launches.launch import Launch
from tapecheck.source.reading import is_notebook
from tapecheck.workspace.exploring import kept_runs
from tapecheck.workspace.exploring.coverage import Coverage
from tapecheck.workspace.exploring.kept_runs import Outcome
from tapecheck.workspace.exploring.launches import LaunchFinder
from tapecheck.workspace.exploring.never_claims import NeverClaims
from tapecheck.workspace.exploring.run_memory import Runner
from tapecheck.workspace.exploring.shared_flips import SharedFlips
from tapecheck.workspace.report import Depth, NoteKind
from tapecheck.workspace.settings import Settings


@dataclass
class _Budget:
    runs: int = MOST_RUNS - 1  # further ones that are left
    first_steps: int = 0
    further_steps: int = 0
    is_spent: bool = False  # some run was not made


@dataclass
class _Tried:
    """What the runs of one entry point have shown so far."""

    programs: Programs
    diagnoses: list[Diagnosis] = field(default_factory=list)
    meanings: set[Hashable] = field(default_factory=set)  # of the flips
    backwards: set[tuple[Path, str, Status]] = field(default_factory=set)  # of first runs
    is_followed: dict[tuple[Path, int], bool] = field(default_factory=dict)  # each backward
    is_partial: bool = False

    @property
    def follows_all(self) -> bool:
        return bool(self.is_followed) and all(self.is_followed.values())

    def tell(self, scenario: Scenario, outcome: Outcome) -> None:
        outcome.adds_a_finding = kept_runs.adds_to(self.diagnoses, scenario, outcome)
        self.diagnoses += outcome.diagnoses
        for sighting in outcome.sightings:
            place = sighting.site.module.path, kept_runs.locate(self.programs, sighting.site).start
            if not self.is_followed.get(place):
                self.is_followed[place] = sighting.status is Status.FOLLOWED

    def worth_making(self, flips: list[Flip], first: Outcome, is_found: bool) -> list[Flip]:
        """A launch that was found repeats a flip only if it sees more of some backward."""
        backwards = {
            (sighting.site.module.path, sighting.site.text, status)
            for sighting in first.sightings
            for status in list(Status)[list(Status).index(sighting.status) : -1]
        }
        meanings = first.alternatives.meanings
        if is_found and backwards <= self.backwards:
            flips = [flip for flip in flips if meanings[flip] not in self.meanings]
        self.meanings.update(meanings[flip] for flip in flips)
        self.backwards |= backwards
        return flips


def _horizon_of(further: Scenario, first: Outcome) -> Horizon | None:
    """How sure a finding is, and whether it stands, hangs on all that the other runs do."""
    if further.is_sweep or first.diagnoses:
        return None
    [flip] = further.flips
    return first.alternatives.horizons.get(flip)


def _noting(kind: NoteKind, message: str) -> Outcome:
    return Outcome({}, notes=[(kind, message)])


class EntryRuns:
    """During the check of one file."""

    def __init__(
        self,
        runner: Runner,
        launches: LaunchFinder,
        settings: Settings,
        platform: Platform,
        depth: Depth,
        shared_flips: SharedFlips,
    ) -> None:
        self.runner = runner
        self.launches = launches
        self.settings = settings
        self.platform = platform
        self.depth = depth
        self.shared_flips = shared_flips
        self.coverage = Coverage(runner.programs)
        self.caller_steps = 0  # foreseen from first runs, so that both tiers agree

    def of(
        self, entry: Entry, serving: Path | None = None, trains: bool = True
    ) -> Iterator[tuple[Scenario, Outcome]]:
        """The runs of an entry point: with its defaults, or as its launches start it."""
        claims, confirmed = NeverClaims(), self.runner.memory.confirmed
        for scenario, outcome in self._runs_of(entry, serving, trains):
            yield scenario, claims.held_back(scenario, outcome)
        if self.depth is Depth.FULL:
            confirmed.pop(entry, None)
            if unrefuted := claims.unrefuted():
                confirmed[entry] = unrefuted
        yield from claims.outcomes(confirmed.get(entry, set()))

    def _runs_of(
        self, entry: Entry, serving: Path | None, trains: bool
    ) -> Iterator[tuple[Scenario, Outcome]]:
        known = self.runner.memory.of(entry)
        current: set[Scenario] = set()
        tried = _Tried(self.runner.programs)
        shared = _Budget()  # by the launches that were found
        for launch in self._starts_of(entry):
            start = Scenario(entry, launch=launch, platform=self.platform)
            is_found = launch is not None and not launch.is_given
            if is_found and shared.first_steps > LAUNCH_STEPS:
                break
            # At a keystroke, a launch that showed nothing more is taken to show nothing still.
            is_idle = is_found and start in known and not known[start].adds_a_finding
            is_idle &= not self.runner.memory.is_nearest_to_an_edit(start)
            is_kept = is_idle and self.depth is Depth.QUICK
            first = known[start] if is_kept else self.runner.outcome(start)
            current.add(start)
            if launch is not None and first.rejection:
                if launch.is_given:
                    yield start, _noting(NoteKind.LAUNCH, str(rejected(launch, first.rejection)))
                continue
            budget = shared if is_found else _Budget()
            budget.first_steps += first.steps
            self.coverage.note_first_run(first)
            if not is_kept:
                first = self._unless_superseded(start, first)
                tried.tell(start, first)
                self.coverage.note_backwards(first)
                yield start, first
            serves = serving is None or any(path == serving for path, _ in first.reached)
            # Another file's check may ask for those that this one does not make.
            current.update(map(start.with_flips, first.alternatives.flips))
            flips = first.alternatives.flips if trains else first.alternatives.writing
            flips = tried.worth_making(flips if serves else [], first, is_found)
            if serving is not None and entry.name:
                runs = min(1 + len(flips), MOST_RUNS)
                self.caller_steps += min(first.steps * runs, ENTRY_STEPS)
            for scenario, outcome in self._further(start, first, flips, budget, tried):
                current.add(scenario)
                outcome = self._unless_superseded(start, outcome)
                tried.tell(scenario, outcome)
                self.coverage.note_backwards(outcome)
                yield scenario, outcome
            tried.is_partial |= budget.is_spent and not is_found
        if self.depth is Depth.FULL:
            for outdated in known.keys() - current if serving is None else ():
                del known[outdated]
            if tried.is_partial:
                message = (
                    f"not every branch of {entry.title} was tried: it has more than "
                    f"{MOST_RUNS} runs or {ENTRY_STEPS:,} steps can cover"
                )
                yield Scenario(entry, platform=self.platform), _noting(NoteKind.LIMIT, message)

    def _unless_superseded(self, start: Scenario, outcome: Outcome) -> Outcome:
        """A run without the script's configuration tells nothing, if a launch names that file."""
        if start.launch is None and outcome.lacks_a_configuration and outcome.diagnoses:
            for launch in filter(None, self._starts_of(start.entry)):
                launched = self.runner.outcome(start._replace(launch=launch))
                if launched.has_a_configuration and not launched.lacks_a_configuration:
                    return replace(outcome, diagnoses=[])
        return outcome

    def _starts_of(self, entry: Entry) -> list[Launch | None]:
        finder, path = self.launches, entry.path
        if (entry.name or is_notebook(path)) and not finder.is_told_of(path, self.settings):
            return [None]
        return finder.starts_of(path, self.settings)

    def _further(
        self, start: Scenario, first: Outcome, flips: list[Flip], budget: _Budget, tried: _Tried
    ) -> Iterator[tuple[Scenario, Outcome]]:
        memory, entry = self.runner.memory, start.entry
        known = memory.of(entry)
        # What the quick tier shows must not vanish because the full one's budget ends before it.
        owed = [
            each
            for each in map(start.with_flips, flips)
            if (each in known and known[each].adds_a_finding) or memory.is_nearest_to_an_edit(each)
        ]
        budget.is_spent |= len(flips) > budget.runs
        flips = flips[: budget.runs]
        budget.runs -= len(flips)

        def is_needed(flip: Flip) -> bool:
            homes = first.alternatives.homes.get(flip, set())
            is_shared = tried.follows_all and self.shared_flips.is_left_to_others(
                flip, homes, entry
            )
            return not is_shared

        planned = first.alternatives.plan(start, flips, is_needed, lambda swept: known[swept].sweep)
        for scenario in planned if self.depth is Depth.FULL else ():
            if budget.first_steps + budget.further_steps > ENTRY_STEPS:
                budget.is_spent = True
                break
            outcome = self.runner.outcome(scenario, _horizon_of(scenario, first))
            budget.further_steps += outcome.steps
            self.shared_flips.note_made(scenario)
            owed = [each for each in owed if each != scenario]
            yield scenario, outcome
        yield from ((each, self.runner.outcome(each, _horizon_of(each, first))) for each in owed)
