"""One run of one entry point."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from tapecheck.analysis.definitions import Key, definitions
from tapecheck.analysis.entries import Entry, enter
from tapecheck.analysis.fingerprints import SCRIPT
from tapecheck.analysis.programs import Reader
from tapecheck.autograd.facts import Fact
from tapecheck.autograd.graph import Tensor
from tapecheck.autograd.tape import Tape
from tapecheck.interpreter import builtin_functions
from tapecheck.interpreter.chooser import Chooser, Flip
from tapecheck.interpreter.expressions import EXPRESSIONS, OBSERVED_EXPRESSIONS
from tapecheck.interpreter.limits import LimitReached
from tapecheck.interpreter.machine import Frame, Machine, Moment, Observer
from tapecheck.interpreter.modules import Importer, Namespace
from tapecheck.interpreter.statements import STATEMENTS
from tapecheck.interpreter.values import Raised
from tapecheck.models.afterthoughts import facts_in_hindsight
from tapecheck.models.host import TorchHost
from tapecheck.models.runtime import Runtime
from tapecheck.models.trace import Tracer
from tapecheck.source.module import Site, last_name
from tapecheck.source.parsing import PYTHON_FRAMES

Watcher = TypeVar("Watcher", bound=Observer | None)


@dataclass
class Run:
    entry: Entry
    flip: Flip | None
    reader: Reader
    vm: Machine
    state: Runtime
    is_complete: bool = False  # it ran to its end

    @cached_property
    def facts(self) -> list[Fact]:
        is_settled = self.is_complete and self.flip is None and not self._left_a_backward_out()
        return [*self.state.tape.facts, *(facts_in_hindsight(self.state) if is_settled else ())]

    def _left_a_backward_out(self) -> bool:
        """Whether code that ran holds a backward that did not, which could use any graph."""
        ran = {site.node for p in self.state.tape.passes for site in p.moment.sites}
        module = self.reader.programs.module(self.entry.path)
        if not (self.state.sums or self.state.appended or self.state.explicit_retains):
            return True
        scopes = [site for site in self.vm.called if site.module.path.is_absolute()]
        scopes += [] if self.entry.name else [Site(module, node) for node in module.tree.body]
        return any(
            isinstance(node, ast.Call) and node not in ran and _differentiates(node.func)
            for scope in scopes
            for node in scope.nodes_mentioning("backward", "grad(")
        )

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
        again = start(self.entry, self.flip, self.reader, self.vm.cancelled)
        return finish(again, Tracer(again.vm, watches, until, at))


def _differentiates(callee: ast.expr) -> bool:
    name = last_name(callee)
    return name == "grad" or name.endswith("backward")


def start(
    entry: Entry,
    flip: Flip | None,
    reader: Reader,
    cancelled: Callable[[], bool],
    tape_type: type[Tape] = Tape,
) -> Run:
    module = reader.programs.module(entry.path)
    vm = Machine(module, EXPRESSIONS, STATEMENTS, Chooser([flip] if flip else []), cancelled)
    host = vm.host = TorchHost(vm, reader.programs.libraries.ancestors, tape_type)
    vm.importer = Importer(reader, builtin_functions.NAMES.__contains__)
    namespace = Namespace(module, entry.path.stem.strip("_") if entry.name else "__main__")
    vm.importer.adopt(namespace)
    vm.frame = Frame(namespace, namespace.scope, ())
    host.runtime.sees_whole_program = not entry.name
    return Run(entry, flip, reader, vm, host.runtime)


def finish(run: Run, observer: Watcher) -> Watcher:
    vm, namespace = run.vm, run.vm.frame.namespace
    if observer is not None:
        vm.observer, vm.expressions = observer, OBSERVED_EXPRESSIONS
    try:
        if run.entry.name:
            with suppress(Raised):
                enter(vm, namespace, run.entry.name)
                run.is_complete = True
        else:
            run.reader.depend_on(run.entry.path, SCRIPT)
            run.is_complete = _run_script(vm, namespace)
    except LimitReached as limit:
        vm.cut_short.setdefault(str(limit), vm.site)
    except RecursionError:
        vm.cut_short.setdefault(f"{PYTHON_FRAMES:,} levels of nesting", vm.site)
    for path, key in run.reached:
        run.reader.depend_on(path, key)
    return observer


def _run_script(vm: Machine, namespace: Namespace) -> bool:
    """A statement that raises ends a script. In a notebook the user goes on to the next cell."""
    is_complete = True
    for statement in namespace.module.tree.body:
        try:
            vm.execute([statement])
        except Raised:
            if namespace.module.source.cells is None:
                return False
            is_complete = False
    return is_complete


def sweep(
    entry: Entry, flips: Sequence[Flip], reader: Reader, cancelled: Callable[[], bool]
) -> Run:
    """With all of these flips at once. No real run may go that way, so it is never reported."""
    started = start(entry, flips[0], reader, cancelled)
    started.vm.chooser = Chooser(flips)
    finish(started, None)
    return started


def run(entry: Entry, flip: Flip | None, reader: Reader, cancelled: Callable[[], bool]) -> Run:
    finish(started := start(entry, flip, reader, cancelled), None)
    return started
