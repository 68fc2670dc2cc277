"""Where a model or a trainer is chosen by a name that we cannot see, each candidate gets a run.

Other things that are chosen by name, such as a dataset, stay unknown: a guess costs certainty.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from tapecheck.interpreter import limits
from tapecheck.interpreter.importing.outlines import outline
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.paths.chooser import Flip
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.classes import Class
from tapecheck.interpreter.values.functions import Function
from tapecheck.interpreter.values.objects import GUESSED, Option, Unknown, Value
from tapecheck.interpreter.values.origins import USER
from tapecheck.interpreter.values.partial_strings import pattern_of
from tapecheck.libraries.torch import syntax_clues
from tapecheck.libraries.torch.state import runtime
from tapecheck.source.module import Module, Site, body_of, defined_name, has_position
from tapecheck.source.summaries import summary_of


class Candidate(NamedTuple):
    name: str
    definition: Site


def guess(vm: Machine, text: Unknown, candidates: Iterable[Candidate]) -> str | None:
    """The name that this run takes the text to be."""
    pattern = pattern_of(text)
    if pattern is None or vm.frame.origin is not USER or not has_position(vm.node):
        return None
    fitting = [c for c in candidates if pattern.filling(c.name) and not _is_running(vm, c)]
    if not fitting:
        return None
    names, label = _ranked(vm, fitting), " ".join(vm.site.text.split())
    names.sort(key=lambda name: pattern.filling(name) != pattern.hole.prior)
    name = vm.chooser.choose(label, names, vm.site)
    vm.gaps.guessed_names[gap := vm.gap(gaps.COMPUTED_NAME, label)] = name
    runtime(vm).lasting_gaps.setdefault(gap, vm.steps)
    text.value = name
    pattern.hole.value, pattern.hole.decided_by = pattern.filling(name), GUESSED
    return name


def offer(vm: Machine, option: Option, candidates: Iterable[Candidate]) -> None:
    """The name is an option's default. Each other candidate is worth a run."""
    if vm.frame.origin is USER and has_position(vm.node):
        for name in _ranked(vm, [each for each in candidates if each.name != option]):
            vm.chooser.alternatives.setdefault(Flip(None, option.flag, name), set()).add(vm.site)


def _ranked(vm: Machine, candidates: list[Candidate]) -> list[str]:
    """One that others are built from, or derive from, is less likely to be the whole."""
    vm.tick(len(candidates))
    parts = {name for each in candidates for name in summary_of(each.definition).names}
    ordered = sorted(candidates, key=lambda each: defined_name(each.definition.node) in parts)
    names = list(dict.fromkeys(each.name for each in ordered))
    if runtime(vm).is_known_to_fail:
        return names  # the traceback's frames choose among them
    if len(names) > limits.CANDIDATES:
        vm.gap(gaps.DETAIL_LIMIT, f"{limits.CANDIDATES} candidates for a name")
    return names[: limits.CANDIDATES]


def _is_running(vm: Machine, candidate: Candidate) -> bool:
    """A model that chooses its parts by name is not one of them."""
    return any(candidate.definition.holds(function.signature.site) for function in vm.active)


def among_values(values: Mapping[Value, Value]) -> Iterator[Candidate]:
    for name, value in values.items():
        if isinstance(name, str) and (definition := _definition_that_trains(value)) is not None:
            yield Candidate(name, definition)


def _definition_that_trains(value: Value) -> Site | None:
    if isinstance(value, Function):
        is_own = value.namespace.origin is USER and _builds_a_model(value.signature.site)
        return value.signature.site if is_own else None
    if isinstance(value, Class) and value.definition is not None:
        own = (each.definition for each in value.order if each.definition is not None)
        return value.definition if any(map(is_model_or_trainer, own)) else None
    return None


def definitions_that_train(module: Module) -> Iterator[Site]:
    return filter(is_model_or_trainer, (Site(module, node) for node in module.tree.body))


def is_model_or_trainer(site: Site) -> bool:
    if not isinstance(site.node, ast.ClassDef):
        return False
    methods = set(map(defined_name, body_of(site.node)))
    is_called_to_train = not methods.isdisjoint({"forward", *syntax_clues.TRAINING_HOOKS})
    return is_called_to_train or syntax_clues.differentiates(site)


def _builds_a_model(function: Site, depth: int = 2) -> bool:
    """It calls such a class of its own file, perhaps through a helper."""
    known = outline(function.module).concerning
    called = (function.at(known[n][0]) for n in summary_of(function).called_names if n in known)
    return any(
        is_model_or_trainer(site)
        or (depth > 1 and isinstance(site.node, ast.FunctionDef) and _builds_a_model(site, 1))
        for site in called
    )
