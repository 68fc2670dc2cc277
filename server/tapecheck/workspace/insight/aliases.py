"""Watches a run, and remembers which names hold each piece of memory."""

from __future__ import annotations

import ast

from tapecheck.autograd.graph import Counter, Tensor
from tapecheck.checks.evidence import scope_of
from tapecheck.interpreter.values.objects import Value
from tapecheck.libraries.torch.usage_of_unknowns import known_tensor
from tapecheck.source.module import Site


class Aliases:
    def __init__(self) -> None:
        self.made: dict[Site, str] = {}  # each target that became an alias, and of what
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
            others = [
                other
                for other in self.sharing(tensor, target)
                if scope_of(other) == key[0] and other.statement != target.statement
            ]
            if others and tensor.counter is not before:
                self.made.setdefault(target, others[0].text)

    def sharing(self, tensor: Tensor, name: Site) -> list[Site]:
        """Where the other names that now hold this tensor's memory were bound."""
        holders = self._holders.get(tensor.counter, {})
        return [site for (_, text), site in holders.items() if text != name.text]
