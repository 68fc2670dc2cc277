"""One run of one scenario."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from os.path import normpath
from pathlib import Path
from typing import TypeVar

from tapecheck.autograd.graph import Tensor
from tapecheck.autograd.tape import Tape
from tapecheck.incremental.fingerprints import SCRIPT
from tapecheck.incremental.programs import Reader
from tapecheck.interpreter.execution.expressions import EXPRESSIONS, OBSERVED_EXPRESSIONS
from tapecheck.interpreter.execution.statements import STATEMENTS
from tapecheck.interpreter.importing.namespaces import Importer, Namespace
from tapecheck.interpreter.limits import LimitReached
from tapecheck.interpreter.machine import Frame, Machine, Moment, Observer, SeenEnough
from tapecheck.interpreter.paths.chooser import Chooser
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.gaps import Gap
from tapecheck.interpreter.values.objects import Raised
from tapecheck.libraries.configs.state import Configurations
from tapecheck.libraries.host import TorchHost
from tapecheck.libraries.stdlib import builtin_functions
from tapecheck.libraries.torch.batch_clues import may_leave_a_constant_loss
from tapecheck.libraries.torch.state import Runtime, Surroundings
from tapecheck.libraries.torch.tensor.value import TensorValue
from tapecheck.runs.deep_stacks import with_room_for_frames
from tapecheck.runs.entry_points import enter
from tapecheck.runs.replay import Tracer
from tapecheck.runs.scenarios import Entry, Leeway, Scenario
from tapecheck.source.definitions import Key, definitions
from tapecheck.source.launches.launch import UNSEEN, Launch
from tapecheck.source.module import Site
from tapecheck.source.parsing import PYTHON_FRAMES

Watcher = TypeVar("Watcher", bound=Observer | None)


@dataclass
class Run:
    scenario: Scenario
    reader: Reader
    vm: Machine
    state: Runtime
    ended_at: Gap | None = None  # where it, or one of a notebook's cells, ended early
    saw_enough: bool = False  # so it ended because the rest was not needed

    @property
    def entry(self) -> Entry:
        return self.scenario.entry

    @property
    def is_complete(self) -> bool:
        return self.ended_at is None

    def untaken_parts(self, branch: Site) -> list[Site]:
        """The statements or expressions in the arms that it never took, of an `if` that it met."""
        node, taken = branch.node, self.vm.branches[branch].taken
        assert isinstance(node, (ast.If, ast.IfExp))
        arms = (arm for key, arm in ((True, node.body), (False, node.orelse)) if key not in taken)
        parts = (part for arm in arms for part in (arm if isinstance(arm, list) else [arm]))
        return [*map(branch.at, parts)]

    @property
    def limits_met(self) -> list[str]:
        """Those that leave a note."""
        return list(dict.fromkeys(gap.subject for gap in self.vm.gaps.of_kind(gaps.LIMIT)))

    @property
    def python_errors(self) -> int:
        """How many it passed over."""
        return self.vm.gaps.counts[gaps.PYTHON_ERROR] + self.vm.gaps.counts[gaps.UNDEFINED_NAME]

    @cached_property
    def reached(self) -> set[tuple[Path, Key]]:
        """The functions that it called, by file and key."""
        return {
            (site.module.path, definition.key)
            for site in self.vm.called
            if site.module.path.is_absolute()
            and (definition := definitions(site.module).get(site.node)) is not None
        }

    def replay(self, watches: Callable[[Tensor], bool], until: int, at: Moment | None) -> Tracer:
        again = start(self.scenario, self.reader, self.vm.cancelled)
        return finish(again, Tracer(again.vm, watches, until, at))


def start(
    scenario: Scenario,
    reader: Reader,
    cancelled: Callable[[], bool],
    tape_type: type[Tape[TensorValue]] = Tape,
) -> Run:
    entry, flips = scenario.entry, sorted(scenario.flips, key=repr)
    chooser = Chooser(flips, TorchHost.disjoint_classes, may_leave_a_constant_loss, scenario.turns)
    module = reader.programs.module(entry.path)
    vm = Machine(module, EXPRESSIONS, STATEMENTS, chooser, cancelled)
    surroundings = Surroundings(scenario.launch, scenario.platform, Configurations(reader))
    host = vm.host = TorchHost(vm, surroundings, reader.programs.libraries, tape_type)
    vm.importer = Importer(reader, builtin_functions.NAMES.__contains__)
    namespace = Namespace(module, entry.path.stem.strip("_") if entry.name else "__main__")
    vm.importer.adopt(namespace)
    vm.frame = Frame(namespace, namespace.scope, ())
    for folder in _python_path(scenario.launch) if scenario.launch else ():
        vm.importer.search_too(vm, folder)
    host.runtime.sees_whole_program = not entry.name
    host.runtime.is_known_to_fail = chooser.suggests_every_flip = scenario.is_known_to_fail
    host.runtime.tape.assumes_saves = scenario.leeway is Leeway.UNSEEN_SAVES
    return Run(scenario, reader, vm, host.runtime)


def _python_path(launch: Launch) -> list[Path]:
    entries = dict(launch.environment).get("PYTHONPATH", "").split(":")
    return [Path(normpath(launch.folder / e)) for e in entries if e and UNSEEN not in e]


def finish(run: Run, observer: Watcher) -> Watcher:
    vm = run.vm
    if observer is not None:
        vm.observer, vm.expressions = observer, OBSERVED_EXPRESSIONS
    try:
        with_room_for_frames(lambda: _run_entry(run))
    except Raised as raised:
        run.ended_at = vm.gaps.note(Gap(gaps.RAISED, raised.site))
    except LimitReached as limit:
        run.ended_at = vm.gap(gaps.LIMIT, str(limit))
    except SeenEnough:
        run.ended_at = vm.gap(gaps.DETAIL_LIMIT, "the iterations that can show something new")
        run.saw_enough = True
    except RecursionError:
        run.ended_at = vm.gap(gaps.LIMIT, f"{PYTHON_FRAMES:,} levels of nesting")
    for path, key in run.reached:
        run.reader.depend_on(path, key)
    return observer


def _run_entry(run: Run) -> None:
    namespace = run.vm.frame.namespace
    if run.entry.name:
        enter(run.vm, namespace, run.entry.name)
    else:
        run.reader.depend_on(run.entry.path, SCRIPT)
        _run_script(run, namespace)


def _run_script(run: Run, namespace: Namespace) -> None:
    """A statement that raises ends a script. In a notebook the user goes on to the next cell."""
    for statement in namespace.module.tree.body:
        try:
            run.vm.execute([statement])
        except Raised as raised:
            if namespace.module.source.cells is None:
                raise
            run.ended_at = run.vm.gaps.note(Gap(gaps.RAISED, raised.site))


def run(
    scenario: Scenario,
    reader: Reader,
    cancelled: Callable[[], bool],
    until: Callable[[Run], bool] | None = None,
) -> Run:
    started = start(scenario, reader, cancelled)
    started.vm.has_seen_enough = until and partial(until, started)
    finish(started, None)
    return started
