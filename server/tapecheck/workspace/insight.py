"""Makes the tape visible: what a tensor is, what a line hides, and a finding's graph."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from tapecheck.autograd.graph import Counter, Node, Tensor, ancestry
from tapecheck.checks.evidence import listed, quote, scope_of, shared_rounds
from tapecheck.interpreter.machine import Moment
from tapecheck.interpreter.values.objects import Unknown, Value
from tapecheck.libraries.torch.nn.module_tree import ModuleValue, parameters_of
from tapecheck.libraries.torch.usage_of_unknowns import known_tensor
from tapecheck.runs import running
from tapecheck.runs.running import Run
from tapecheck.source.module import Site
from tapecheck.source.text import Span
from tapecheck.workspace.pictures import Picture, operation_of, picture

__all__ = ["Description", "Hint", "Picture", "describe", "hints", "picture"]


@dataclass(frozen=True)
class Description:
    span: Span
    name: str
    lines: tuple[str, ...]  # when the run first gets there
    later: tuple[str, ...] = ()  # what is new in the next iteration, if its graph differs then


@dataclass(frozen=True)
class Hint:
    offset: int
    text: str
    quiet: bool  # among the few that show by default


def describe(run: Run, path: Path, offset: int) -> Description | None:
    run.state.tape.remembers_savers = True
    return running.finish(run, _Describer(run, path, offset)).description


def hints(run: Run, path: Path) -> Iterator[Hint]:
    names = running.finish(run, _Names())
    for backward in run.state.tape.passes:
        call = backward.moment.site
        if call.module.path == path and isinstance(call.node, ast.Call):
            yield Hint(call.span.end, "keeps graph" if backward.retains else "frees graph", False)
    for step, written in _written_by_steps(run, names).items():
        if step.module.path == path and isinstance(step.node, ast.Call):
            yield Hint(step.span.end, f"writes {written}", True)
    for target, other in names.aliases.items():
        statement = target.statement
        # `a = b` hides nothing.
        hides = (
            isinstance(statement.node, ast.Assign) and type(statement.node.value) is not ast.Name
        )
        if hides and target.module.path == path:
            yield Hint(statement.span.end, f"alias of {other}", False)


def _written_by_steps(run: Run, names: _Names) -> dict[Site, str]:
    """For each `step()`, the largest modules that it updates, and the tensors outside any."""
    owners = [(parameters_of(run.vm, module), bound) for module, bound in names.modules.items()]
    updated: dict[Site, set[Tensor]] = {}
    for leaf in {*names.leaves, *(leaf for parameters, _ in owners for leaf in parameters)}:
        for write in leaf.counter.writes:
            if write.operation == "step":
                updated.setdefault(write.moment.site, set()).add(leaf)
    written = {}
    for step, leaves in updated.items():
        scope, modules = scope_of(step), []
        # Of equal modules, the one with a name in the step's own scope.
        for parameters, bound in sorted(owners, key=lambda o: (-len(o[0]), scope not in o[1])):
            if not leaves.isdisjoint(parameters):
                leaves.difference_update(parameters)
                modules.append(bound.get(scope) or next(iter(bound.values())))
        tensors = [name for leaf, name in names.leaves.items() if leaf in leaves]
        written[step] = "weights of " * bool(modules) + listed(modules + tensors)
    return written


class _Names:
    """Watches a run, and remembers which names hold each piece of memory."""

    def __init__(self) -> None:
        self.modules: dict[Value, dict[Site, str]] = {}  # the first name in each scope
        self.leaves: dict[Tensor, str] = {}
        self.aliases: dict[Site, str] = {}
        self._holders: dict[Counter, dict[tuple[Site, str], Site]] = {}  # oldest first
        self._held: dict[tuple[Site, str], Counter] = {}  # by scope and name

    def bound(self, target: Site, value: Value) -> None:
        if not isinstance(target.node, (ast.Name, ast.Attribute)):
            return
        key, tensor = (scope_of(target), target.text), known_tensor(value)
        before = self._held.pop(key, None)
        if before is not None and (tensor is None or tensor.counter is not before):
            del self._holders[before][key]
        if tensor is not None:
            self._held[key] = tensor.counter
            self._holders.setdefault(tensor.counter, {}).setdefault(key, target)
            if tensor.is_leaf:
                self.leaves.setdefault(tensor, target.text)
            others = [
                other
                for other in self.sharing(tensor, target)
                if scope_of(other) == key[0] and other.statement != target.statement
            ]
            if others and tensor.counter is not before:
                self.aliases.setdefault(target, others[0].text)
        if isinstance(value, (ModuleValue, Unknown)):
            self.modules.setdefault(value, {}).setdefault(key[0], target.text)
        self.evaluated(target, value)

    def evaluated(self, expression: Site, value: Value) -> None:
        pass

    def sharing(self, tensor: Tensor, name: Site) -> list[Site]:
        """Where the other names that now hold this tensor's memory were bound."""
        holders = self._holders.get(tensor.counter, {})
        return [site for (_, text), site in holders.items() if text != name.text]


class _Describer(_Names):
    def __init__(self, run: Run, path: Path, offset: int) -> None:
        super().__init__()
        self._tape, self._path, self._offset = run.state.tape, path, offset
        self._first: Moment | None = None
        self._is_done = False
        self.description: Description | None = None

    def evaluated(self, expression: Site, value: Value) -> None:
        if self._is_done or expression.module.path != self._path:
            return
        tensor, node = known_tensor(value), expression.node
        if tensor is None or not isinstance(node, (ast.Name, ast.Attribute)):
            return
        span = expression.span
        start = span.end - len(node.attr) if isinstance(node, ast.Attribute) else span.start
        if not (start <= self._offset <= span.end and (tensor is value or tensor.needs_grad)):
            return
        if (first := self.description) is None or self._first is None:
            self._first = self._tape.now()
            self.description = Description(span, expression.text, self._facts(tensor, expression))
        elif shared_rounds(self._first, self._tape.now())[1]:
            self._is_done = True
            if not {self._origin(tensor), *self._graph(tensor)} <= set(first.lines):
                later = (f for f in self._facts(tensor, expression) if f not in first.lines)
                self.description = replace(first, later=tuple(later))

    def _facts(self, tensor: Tensor, name: Site) -> tuple[str, ...]:
        return self._origin(tensor), *self._memory(tensor, name), *self._graph(tensor)

    def _line(self, site: Site) -> str:
        position, path = site.span.position, site.module.path
        cell = "" if position.cell is None else f" of cell {position.cell}"
        return f"line {position.line}{cell}" + ("" if path == self._path else f" of `{path.name}`")

    def _operation(self, node: Node) -> str:
        return f"{operation_of(node)} on {self._line(node.moment.site)}"

    def _origin(self, tensor: Tensor) -> str:
        if tensor.needs_grad and tensor.node is not None:
            return f"Needs gradients; not a leaf: computed by {self._operation(tensor.node)}."
        if tensor.needs_grad:
            return "Needs gradients; a leaf."
        if tensor.may_need_grad:
            return "Comes from code that tapecheck cannot see, so it may need gradients."
        if (cut := tensor.cut) is None:
            return "Needs no gradients; a leaf."
        cause = "It comes from the gradients of" if cut.by else "Its graph was cut on"
        return f"Needs no gradients; a leaf. {cause} {self._line(cut.moment.site)}."

    def _memory(self, tensor: Tensor, name: Site) -> Iterator[str]:
        if others := self.sharing(tensor, name):
            scope = scope_of(name)
            names = listed(
                quote(other) + ("" if scope_of(other) == scope else f" on {self._line(other)}")
                for other in others
            )
            kind = "A view: it shares" if tensor.base else "Shares"
            yield f"{kind} memory with {names}, which a write would change too."
        elif tensor.base is not None:
            yield f"A view, made on {self._line(tensor.viewed_at.site)}: a write changes its base."
        if savers := [saver for saver in tensor.counter.savers if saver.freed_by is None]:
            by = listed(map(self._operation, savers))
            yield f"Saved by {by}: a write in place before the backward would make it fail."

    def _graph(self, tensor: Tensor) -> Iterator[str]:
        if tensor.node is None or not tensor.node.real:
            return
        nodes = list(ancestry([tensor.node]))
        if freed := next((node.freed_by for node in nodes if node.frees and node.freed_by), None):
            part = "Its graph" if tensor.node.freed_by else "Part of its graph"
            yield f"{part} was freed on {self._line(freed.moment.site)}."
            return
        for node in nodes:
            for save in node.saved:
                if len(save.counter.writes) > save.version and not save.doubtful:
                    write = self._line(save.counter.writes[save.version].moment.site)
                    yield f"Its graph is broken: {write} wrote what {self._operation(node)} saved."
                    return
        yield "Its graph is alive."
