"""The hover on a tensor: its origin, its memory and its graph."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from tapecheck.autograd.graph import Node, Tensor, ancestry
from tapecheck.checks.evidence import listed, quote, scope_of, shared_rounds
from tapecheck.interpreter.machine import Moment
from tapecheck.interpreter.values.objects import Value
from tapecheck.libraries.torch.usage_of_unknowns import known_tensor
from tapecheck.runs.running import Run
from tapecheck.source.module import Site
from tapecheck.workspace.hover.description import Description, line_of
from tapecheck.workspace.insight.aliases import Aliases
from tapecheck.workspace.insight.pictures import operation_of


class TensorHover:
    def __init__(self, run: Run, name: Site) -> None:
        self.aliases = Aliases()
        self.description: Description | None = None
        self._tape, self._name = run.state.tape, name
        self._first: Moment | None = None
        self._is_done = False

    def met(self, value: Value) -> None:
        """The run has come to the name again."""
        tensor, name = known_tensor(value), self._name
        if self._is_done or tensor is None or not (tensor is value or tensor.needs_grad):
            return
        if (first := self.description) is None or self._first is None:
            self._first = self._tape.now()
            self.description = Description(name.span, name.text, self._facts(tensor, name))
        elif shared_rounds(self._first, self._tape.now())[1]:
            self._is_done = True
            if not {self._origin(tensor), *self._graph(tensor)} <= set(first.lines):
                later = (f for f in self._facts(tensor, name) if f not in first.lines)
                self.description = replace(first, later=tuple(later))

    def _facts(self, tensor: Tensor, name: Site) -> tuple[str, ...]:
        return self._origin(tensor), *self._memory(tensor, name), *self._graph(tensor)

    def _line(self, site: Site) -> str:
        return line_of(site.span, self._name.module.path)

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
        if others := self.aliases.sharing(tensor, name):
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
