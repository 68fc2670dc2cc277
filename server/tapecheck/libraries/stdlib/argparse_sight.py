"""Whether a run has seen all that a program declares. Only then can a word be called wrong."""

from __future__ import annotations

import ast
from typing import NamedTuple

from tapecheck.interpreter.importing.namespaces import imported_modules
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.gaps import Gap
from tapecheck.libraries.registry import Effect, effect_of


class Sight(NamedTuple):
    """How far a run had come when a parser was made."""

    gaps: int
    guesses: int
    is_whole: bool  # an imported file runs only in part

    @classmethod
    def of(cls, vm: Machine) -> Sight:
        return cls(len(vm.gaps.gaps), len(vm.chooser.guesses), not vm.import_depth)

    def is_unbroken(self, vm: Machine) -> bool:
        """Nothing since then was guessed, or done by code that we do not follow."""
        since = list(vm.gaps.gaps)[self.gaps :]
        return len(vm.chooser.guesses) == self.guesses and all(map(_is_harmless, since))

    def may_have_missed(self, vm: Machine, word: str) -> bool:
        """Whether a statement that was not run may declare this option or subcommand."""
        importer, literals = vm.importer, (f'"{word}"', f"'{word}'")
        for namespace in importer.loaded:
            module = namespace.module
            if namespace.is_lazy and any(each in module.source.text for each in literals):
                return True
            imports = (n for n in module.tree.body if isinstance(n, (ast.Import, ast.ImportFrom)))
            for name, level in (
                () if self.is_whole else (m for n in imports for m in imported_modules(n))
            ):
                path = importer.locate(name, level, namespace)
                if path and any(importer.loader.may_define(path, each) for each in literals):
                    return True
        return False


def _is_harmless(gap: Gap) -> bool:
    origin = gap.origin
    return origin.kind is gaps.UNSEEN_LIBRARY and effect_of(origin.subject) is not Effect.ANY
