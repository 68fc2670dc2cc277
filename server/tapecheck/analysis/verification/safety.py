"""Establishes that a fix is safe: on every path to it, the program computes what it did."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

from tapecheck.analysis import entries, runs
from tapecheck.analysis.entries import Entry
from tapecheck.analysis.exploration import MOST_IMPORTERS, MOST_RUNS
from tapecheck.analysis.outcomes import Witness
from tapecheck.analysis.programs import Programs, Reader
from tapecheck.analysis.runs import Run
from tapecheck.analysis.verification import coverage, learning
from tapecheck.analysis.verification.coverage import Comparison
from tapecheck.analysis.verification.equivalence import Doubt, difference, exposure
from tapecheck.analysis.verification.transcript import Transcript, transcribe
from tapecheck.autograd.facts import Fact, GraphInTheWay, InferenceUse
from tapecheck.interpreter.chooser import Flip
from tapecheck.source.module import Module, Site
from tapecheck.source.text import Edit

COMPARED_STEPS = 100_000  # of the original program's runs, for one fix
# PyTorch refuses these behind a cut, which may have been a mistake that a fix would hide.
AFTER_A_CUT = (GraphInTheWay, InferenceUse)


class Original:
    """The program before any fix for one finding. Each of its runs is made once."""

    def __init__(self, run: Run, target: Fact, cancelled: Callable[[], bool]) -> None:
        self.run = run
        self.target = target
        self.cancelled = cancelled
        self.witness = Witness(run.entry, run.flip)
        self._runs = {run.flip: run}
        self._transcripts: dict[Witness, Transcript] = {}

    def reader(self, programs: Programs, entry: Entry) -> Reader:
        return Reader(programs, entry.path, self.run.reader.search_paths)

    def run_with(self, flip: Flip | None) -> Run:
        if flip not in self._runs:
            self._runs[flip] = runs.run(self.run.entry, flip, self.run.reader, self.cancelled)
        return self._runs[flip]

    def transcript(self, witness: Witness) -> Transcript:
        if witness not in self._transcripts:
            reader, target = self.reader(self.run.reader.programs, witness.entry), self.target
            place = target.mode_set_at if isinstance(target, InferenceUse) else target.moment
            self._transcripts[witness] = transcribe(
                witness, reader, self.cancelled, refused_at=place.site
            )
        return self._transcripts[witness]


class Trial:
    """The program with one fix."""

    def __init__(self, original: Original, edits: tuple[Edit, ...]) -> None:
        self.original = original
        self.edits = edits
        self.paths = sorted({edit.path for edit in edits})
        programs = original.run.reader.programs
        self.programs = programs.trying(programs.source(p).edited(edits) for p in self.paths)
        self._transcripts: dict[Witness, Transcript] = {}
        self._comparisons: list[Comparison] = []
        self._compared: set[Witness] = set()
        self._seen = coverage.Seen()
        self._steps = 0

    def transcript(self, witness: Witness) -> Transcript:
        if witness not in self._transcripts:
            original = self.original
            self._transcripts[witness] = transcribe(
                witness,
                original.reader(self.programs, witness.entry),
                original.cancelled,
                in_step_with=original.transcript(witness),
            )
        return self._transcripts[witness]

    def run_with(self, flip: Flip | None) -> Run:
        original, entry = self.original, self.original.run.entry
        return runs.run(entry, flip, original.reader(self.programs, entry), original.cancelled)

    def doubt(self) -> Doubt | None:
        """None if the fix is safe."""
        witness = self.original.witness
        if doubt := self._compare(witness) or self._compare_paths(witness.entry):
            return doubt
        if isinstance(self.original.target, AFTER_A_CUT):
            if learning.idle_weights(self.transcript(witness).run):
                return Doubt.UNTRAINED
        if (modules := self._modules) is None:
            return Doubt.UNSEEN_CODE
        comparisons, edited, seen = self._comparisons, self._edited, self._seen
        # An edit to a layer acts where the layer is called.
        acting = [site for each in comparisons for site in each.exposure.diverted] or edited
        if not coverage.stays_in_its_function(comparisons, acting):
            if doubt := self._compare_callers(modules):
                return doubt
        holders = {holder for each in comparisons for holder in each.exposure.holders}
        is_open = (
            coverage.has_unseen_readers(comparisons, acting, modules)
            or coverage.has_unseen_uses(edited, seen, modules)
            or coverage.has_unseen_overrides(holders, seen, modules)
        )
        return Doubt.UNSEEN_CODE if is_open else None

    def _compare_callers(self, modules: list[Module]) -> Doubt | None:
        entry = self.original.witness.entry
        if entry.name:
            return Doubt.UNSEEN_CODE
        mentions = coverage.callers(self._edited, self._seen, modules)
        for module in dict.fromkeys(mention.module for mention in mentions):
            if module.path != entry.path and not entries.only_defines(module):
                if doubt := self._compare_paths(Entry(module.path)):
                    return doubt
        mentions = coverage.callers(self._edited, self._seen, modules)  # with what those built
        is_closed = all(coverage.is_followed(mention, self._seen) for mention in mentions)
        return None if is_closed else Doubt.UNSEEN_CODE

    def _compare_paths(self, entry: Entry) -> Doubt | None:
        """The first run, and one for each answer that the edit may hang on."""
        if doubt := self._compare(first := Witness(entry, None)):
            return doubt
        files: set[Path | None] = {entry.path, *self.paths}
        files |= {holder.path for each in self._comparisons for holder in each.exposure.holders}
        alternatives = self.original.transcript(first).run.vm.chooser.alternatives
        flips = [f for f, at in alternatives.items() if any(s.module.path in files for s in at)]
        if len(flips) >= MOST_RUNS:
            return Doubt.UNSEEN_CODE
        return next(filter(None, (self._compare(Witness(entry, flip)) for flip in flips)), None)

    def _compare(self, witness: Witness) -> Doubt | None:
        if witness in self._compared:
            return None
        self._compared.add(witness)
        if self._steps > COMPARED_STEPS:
            return Doubt.UNSEEN_CODE
        before, after = self.original.transcript(witness), self.transcript(witness)
        self._steps += before.run.vm.steps
        if before.run.vm.cut_short or after.run.vm.cut_short:
            return Doubt.UNSEEN_CODE
        if after.run.vm.faults > before.run.vm.faults:
            return Doubt.VALUES
        if {type(fact) for fact in after.tape.facts} - {type(fact) for fact in before.tape.facts}:
            return Doubt.GRADIENTS
        if doubt := difference(before, after):
            return doubt
        is_reached = any(n in after.evaluated_nodes for s in self._edited for n in ast.walk(s.node))
        found = exposure(before, after)
        found.reaches_callers &= is_reached
        self._seen.add(after)
        self._comparisons.append(Comparison(found, after.evaluated_nodes))
        return None

    @cached_property
    def _edited(self) -> list[Site]:
        """The innermost statements of the new text that the edits touch."""
        found: list[Site] = []
        for path in self.paths:
            module, shift = self.programs.module(path), 0
            for edit in sorted((e for e in self.edits if e.path == path), key=lambda e: e.start):
                start = edit.start + shift
                found += _statements_in(module, module.tree, start, start + len(edit.new_text))
                shift += len(edit.new_text) - (edit.end - edit.start)
        return [site for site in dict.fromkeys(found) if not isinstance(site.node, ast.Import)]

    @cached_property
    def _modules(self) -> list[Module] | None:
        """The edited files and all that import them. None if we cannot read them all."""
        reader = self.original.run.reader
        paths: list[Path] = list(dict.fromkeys([*self.paths, self.original.run.entry.path]))
        for path in paths:
            found = reader.programs.resolver.importers(
                path, reader.search_paths, reader.programs.text
            )
            paths += [importer for importer in found if importer not in paths]
            if len(paths) > MOST_IMPORTERS:
                return None
        modules = [module for path in paths if (module := self.programs.usable_module(path))]
        return modules if len(modules) == len(paths) else None


def _statements_in(module: Module, outer: ast.AST, start: int, end: int) -> Iterator[Site]:
    for node in ast.iter_child_nodes(outer):
        if isinstance(node, (ast.stmt, ast.excepthandler, ast.match_case)):
            is_statement = isinstance(node, ast.stmt)
            if is_statement and _lies_outside(Site(module, node), start, end):
                continue
            inner = list(_statements_in(module, node, start, end))
            yield from inner or ([Site(module, node)] if is_statement else [])


def _lies_outside(statement: Site, start: int, end: int) -> bool:
    first = statement.at([*getattr(statement.node, "decorator_list", ()), statement.node][0])
    return statement.span.end < start or end < first.span.start
