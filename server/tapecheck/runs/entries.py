"""Where runs begin: a module as a script, then the functions that no script reaches."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from tapecheck.interpreter.importing.namespaces import Namespace
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values.classes import Class, Instance
from tapecheck.interpreter.values.functions import Function
from tapecheck.interpreter.values.objects import UNSEEN_ARGUMENTS, Call, Value
from tapecheck.runs import assumed_training, cues
from tapecheck.runs.scenarios import Entry
from tapecheck.source.definitions import Definition, Key, definitions
from tapecheck.source.module import Module, per_module

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
# Methods that a framework calls, and whose result it differentiates.
HOOKS = ("forward", "training_step", "compute_loss")


@per_module
def only_defines(module: Module) -> bool:
    """Whether its top level, apart from its definitions, uses neither them nor torch."""
    body = module.tree.body
    names = {node.name for node in body if isinstance(node, DEFINITIONS)}
    rest = (
        node for node in body if not isinstance(node, (*DEFINITIONS, ast.Import, ast.ImportFrom))
    )
    return bool(names) and not any(
        "torch." in text
        or cues.is_script(text)
        or cues.WRITES.search(text)
        or cues.differentiates(text)
        or not names.isdisjoint(cues.called_names(text))
        for text in map(module.text_of, rest)
    )


def differentiating_functions(module: Module, elsewhere: Iterable[str] = ()) -> set[str]:
    """The names of the functions that run a backward or a step, or call one that does."""
    functions = definitions(module).values()
    names = {f.name[-1] for f in functions if f.differentiates} | set(elsewhere)
    while names and (more := {f.name[-1] for f in functions if f.called & names} - names):
        names |= more - {"__init__"}
        if more == {"__init__"}:
            break
    return names


def function_entries(module: Module, differentiating: set[str]) -> list[tuple[Entry, Key]]:
    """Each with the key of its body. Callers come first, since running one covers its callees."""
    chosen = [
        function
        for function in definitions(module).values()
        if len(function.name) <= 2
        and (function.name[-1] in differentiating or function in _risky_functions(module))
    ]
    called = {"__init__"}.union(*(f.called - {f.name[-1]} for f in chosen))
    chosen.sort(key=lambda f: (f.name[-1] not in differentiating, f.name[-1] in called))
    return [(Entry(module.path, function.name), function.key) for function in chosen]


@per_module
def _risky_functions(module: Module) -> set[Definition]:
    """Those that may go wrong although they run no backward."""
    classes = {n.name: n for n in module.tree.body if isinstance(n, ast.ClassDef)}

    def may_fail(name: tuple[str, ...], text: str) -> bool:
        if len(name) == 2 and name[0] in classes and name[1] in (*HOOKS, "__init__"):
            is_exposed = name[1] in HOOKS or cues.BUILDS_WEIGHTS.search(text)
            return bool(is_exposed and cues.WRITES.search(module.text_of(classes[name[0]])))
        return bool(cues.HAS_LEAVES.search(text) and cues.WRITES.search(text))

    functions = definitions(module).values()
    return {f for f in functions if may_fail(f.name, f.text) or cues.DISCARDS.search(f.text)}


def enter(vm: Machine, namespace: Namespace, name: tuple[str, ...]) -> None:
    """Call a function with arguments that we cannot see."""
    owner: Value = namespace.find(vm, name[0])
    found = owner.find(name[1]) if isinstance(owner, Class) and len(name) == 2 else owner
    function = next(
        (f for f in (found, *getattr(found, "functions", ())) if isinstance(f, Function)), None
    )
    if function is None:
        return
    vm.node, vm.module = function.node, function.namespace.module
    callee, parameters = found, function.positional
    if isinstance(owner, Class):
        if name[1] == "__init__":
            owner.call(Call(vm, [], {UNSEEN_ARGUMENTS: None}))
            return
        instance = owner.call(Call(vm, [], {UNSEEN_ARGUMENTS: None}))
        if not isinstance(instance, Instance):
            return
        if name[1] not in HOOKS and not cues.differentiates(vm.module.source.text):
            vm.chooser.alternatives.clear()  # how it is built is explored once, from the hook
        instance.is_open = True  # its callers may set more
        if assumed_training.run_by_framework(vm, instance, name[1]):
            return
        callee, parameters = vm.attribute(instance, name[1]), parameters[1:]
        if name[1] == "forward" and parameters:
            assumed_training.run_forward(vm, instance, callee)
            return
    vm.apply(callee, Call(vm, [], {UNSEEN_ARGUMENTS: None}))
