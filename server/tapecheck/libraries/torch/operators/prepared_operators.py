"""What can be worked out once about a measured operation, so that each call of it is quick."""

from __future__ import annotations

from typing import NamedTuple

from tapecheck.libraries.torch.operators import memory_layouts, saved_copies, shapes
from tapecheck.libraries.torch.operators.table import Alias, Behaviour
from tapecheck.libraries.torch.operators.table_facts import Casting

ADDITIONS = frozenset({"__add__", "__iadd__", "__radd__", "add_", "add"})
JOINING = frozenset({"cat", "concat", "stack"})
WITH_FUSED_KERNELS = frozenset({"GRU", "LSTM", "RNN", "scaled_dot_product_attention"})
MAKING_COMPLEX = frozenset({"polar", "complex", "view_as_complex", "eig", "eigvals", "stft"})


class Saving(NamedTuple):
    operands: tuple[tuple[str, bool], ...]  # each with whether its own gradient needs it
    results: tuple[int, ...]
    frees: bool


class Recipe:
    def __init__(self, name: str, behaviour: Behaviour) -> None:
        self.name = name
        self.behaviour = behaviour
        self.bare_name = name.strip("_")
        results = behaviour.results
        returned = {result.alias_of for result in results if result.alias is Alias.SAME}
        does_nothing = bool(results) and results[0].alias is Alias.SAME and not behaviour.writes
        self.passes_through = (results[0].alias_of or "") if does_nothing else None
        self.in_place = tuple(name for name in behaviour.writes if name in returned)
        # Such as renormalising an embedding.
        self.side_effects = tuple(name for name in behaviour.writes if name not in returned)
        self.differentiable = tuple(n for n in behaviour.operands if n in behaviour.differentiable)
        self.shape_rule = shapes.RULES.get(self.bare_name)
        self.is_addition = name in ADDITIONS
        self.is_flatten = name in ("flatten", "Flatten")
        self.permutes = self.bare_name in memory_layouts.PERMUTING
        self.may_rearrange = saved_copies.may_rearrange(name)
        self.varies_with_dtype = saved_copies.varies_with_dtype(name)
        self.may_be_complex = name in MAKING_COMPLEX or "fft" in name
        self.copies_only_form = name.endswith("_like") or name.startswith("new_")
        self.takes_indices = 0 < len(self.differentiable) < len(behaviour.operands)
        self.follows_its_input = "norm" in name.lower()  # whatever the dtype of its weights
        self.promotes = self.bare_name in JOINING or any(r.shape == "broadcast" for r in results)
        self.needs_one_dtype = set(behaviour.castings) == {Casting.LOWER}
        self.may_be_fused = name in WITH_FUSED_KERNELS
        self._savings: dict[tuple[str, ...], Saving] = {}

    def saving(self, needing: tuple[str, ...]) -> Saving:
        """What is saved when exactly these operands need gradients."""
        if (known := self._savings.get(needing)) is None:
            saved, saved_for = self.behaviour.saved(frozenset(needing)), self.behaviour.saved_for
            operands = tuple(
                (name, name in needing and name in saved_for[name].operands)
                for name in saved.operands
            )
            known = self._savings[needing] = Saving(operands, saved.results, saved.frees)
        return known


# By identity, since hashing a behaviour costs more than a call. The table keeps each one for good.
_RECIPES: dict[tuple[str, int], Recipe] = {}


def recipe(name: str, behaviour: Behaviour) -> Recipe:
    if (known := _RECIPES.get(key := (name, id(behaviour)))) is None:
        known = _RECIPES[key] = Recipe(name, behaviour)
    return known
