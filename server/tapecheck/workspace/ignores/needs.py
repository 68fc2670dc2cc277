"""Which ignore comments of a file some run needs, or might have needed had it seen more."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import filterfalse, islice
from pathlib import Path

from tapecheck.interpreter.values import gaps
from tapecheck.runs.backward_status import Status
from tapecheck.runs.limits import MOST_IMPORTERS
from tapecheck.source.definitions import Key, definitions
from tapecheck.source.module import Module
from tapecheck.source.reading import is_notebook
from tapecheck.workspace.exploring import kept_runs
from tapecheck.workspace.exploring.exploration import Explorer
from tapecheck.workspace.ignores.unused import EVERY_RULE, Claim
from tapecheck.workspace.insight import flow
from tapecheck.workspace.report import Depth
from tapecheck.workspace.settings import DEFAULTS, BadSettings, SettingsFinder
from tapecheck.workspace.suppression import suppressors

_FOR_WANT_OF_A_CALLER = (gaps.NOT_CALLED.name, gaps.UNSEEN_ARGUMENT.name)


class Needs:
    """During the check of one file. It stops running as soon as no claim is left."""

    def __init__(
        self, explorer: Explorer, settings: SettingsFinder, cancelled: Callable[[], bool]
    ) -> None:
        self._explorer = explorer
        self._programs = explorer.programs
        self._settings = settings
        self._cancelled = cancelled
        self._reached: set[tuple[Path, Key]] = set()

    def unmet_in_own_runs(self, claims: list[Claim], module: Module, depth: Depth) -> list[Claim]:
        try:
            return self._unmet(claims, module, depth)
        except BadSettings:
            return []

    def unmet_in_any_run(self, claims: list[Claim], module: Module) -> list[Claim]:
        """A check runs only a few of a file's callers, and any other may show a finding."""
        launches = self._explorer.launches
        if launches.given(DEFAULTS) or module.path in launches.chosen:  # in place of the others
            return []
        if not (claims := self.unmet_in_own_runs(claims, module, Depth.FULL)):
            return []
        importers = list(islice(self._importers(module.path), MOST_IMPORTERS + 1))
        if len(importers) > MOST_IMPORTERS or not launches.chosen.keys().isdisjoint(importers):
            return []
        for importer in map(self._programs.usable_module, importers):
            if not (importer and (claims := self.unmet_in_own_runs(claims, importer, Depth.FULL))):
                return []
        return [claim for claim in claims if self._was_run(claim, module)]

    def _importers(self, path: Path) -> Iterator[Path]:
        """The files that may import it, directly or not."""
        search_paths, queue = self._settings.for_file(path).search_paths, [path]
        resolver, text_of = self._programs.resolver, self._programs.text
        for file in filterfalse(is_notebook, queue):
            for importer in resolver.possible_importers(file, search_paths, text_of):
                if importer not in queue:
                    queue.append(importer)
                    yield importer

    def _unmet(self, claims: list[Claim], module: Module, depth: Depth) -> list[Claim]:
        explorer, settings = self._explorer, self._settings.for_file(module.path)
        if module.problems:
            return []
        if not explorer.may_touch_torch(module, settings.search_paths):
            return claims
        source, backwards = claims[0].comment.source, list[flow.Backward]()
        needed: set[tuple[int, str]] = set()
        doubted: set[str] = set()
        for scenario, outcome in explorer.explore(module, settings, depth, self._cancelled):
            is_main = not (scenario.entry.name or scenario.flips)
            if outcome.notes or (is_main and outcome.stopped_short):
                return []
            self._reached |= outcome.reached
            doubted |= outcome.untold
            backwards += (flow.placed(each, scenario, self._programs) for each in outcome.sightings)
            for diagnosis in outcome.diagnoses:
                finding = kept_runs.render(diagnosis, scenario, self._programs)
                for text, directive in suppressors(finding):
                    if text.path == source.path:
                        needed |= {(directive.start(), rule) for rule in (finding.rule, EVERY_RULE)}
        if any(map(_may_hide_a_finding, flow.best_of(backwards))):
            return []
        doubted |= {EVERY_RULE} if doubted else set()
        return [
            claim
            for claim in claims
            if claim.rule not in doubted and (claim.directive.start(), claim.rule) not in needed
        ]

    def _was_run(self, claim: Claim, module: Module) -> bool:
        """Nothing is known of a function that no run called."""
        line = module.source.line_index(claim.comment.line.offset) + 1
        return bool(claim.directive["file"]) or all(
            (module.path, function.key) in self._reached
            for function in definitions(module).values()
            if function.node.lineno <= line <= (function.node.end_lineno or line)
        )


def _may_hide_a_finding(backward: flow.Backward) -> bool:
    """Another launch or environment may close its gaps, but will give no function a caller."""
    if backward.status is Status.PARTIAL and backward.scenario and backward.scenario.entry.name:
        return any(gap.kind not in _FOR_WANT_OF_A_CALLER for gap in backward.gaps)
    return backward.status is not Status.FOLLOWED
