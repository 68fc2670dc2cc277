"""Whether a run has seen all that a program declares. Only then can a word be called wrong."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import NamedTuple

from tapecheck.interpreter.importing.namespaces import imported_modules
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.gaps import Gap
from tapecheck.libraries.registry import Effect, effect_of


class Sight(NamedTuple):
    """How far a run had come when a parser was made."""

    gaps: int
    guesses: frozenset[ast.AST]
    is_whole: bool  # an imported file runs only in part

    @classmethod
    def of(cls, vm: Machine) -> Sight:
        return cls(len(vm.gaps.gaps), frozenset(vm.chooser.guesses), not vm.import_depth)

    def is_unbroken(self, vm: Machine, declarations: Iterable[ast.AST] = ()) -> bool:
        """Nothing since then was guessed, or done by code that we do not follow.

        What happens within one of these calls, as in a default that is computed, declares nothing.
        """
        since = list(vm.gaps.gaps)[self.gaps :]
        breaks = {gap.site.node for gap in since if not _is_harmless(gap)}
        breaks |= vm.chooser.guesses - self.guesses
        for call in declarations if breaks else ():
            breaks.difference_update(node for node in ast.walk(call) if node is not call)
        return not breaks

    def may_have_missed(self, vm: Machine, word: str) -> bool:
        """Whether a statement that was not run may declare this option or subcommand."""
        importer, literals = vm.importer, (f'"{word}"', f"'{word}'")
        for namespace in importer.loaded:
            module = namespace.module
            if namespace.is_lazy and any(each in module.source.text for each in literals):
                return True
            imports = (each for node in module.tree.body for each in imported_modules(node))
            for name, level in () if self.is_whole else imports:
                path = importer.locate(name, level, namespace)
                if path and any(importer.loader.may_define(path, each) for each in literals):
                    return True
        return False


def _is_harmless(gap: Gap) -> bool:
    origin = gap.origin
    return origin.kind is gaps.UNSEEN_LIBRARY and effect_of(origin.subject) is not Effect.ANY
