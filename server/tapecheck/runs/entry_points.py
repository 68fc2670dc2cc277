"""Where runs begin: a module as a script, then the functions that no script reaches."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from tapecheck.interpreter.importing.namespaces import Namespace
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values.classes import EMPTY_BASES, Class, Instance
from tapecheck.interpreter.values.functions import Function
from tapecheck.interpreter.values.objects import MISSING, UNSEEN_ARGUMENTS, Call, wrapped_by
from tapecheck.libraries.torch import custom_backwards, syntax_clues
from tapecheck.runs import assumed_training
from tapecheck.runs.scenarios import Entry
from tapecheck.source.definitions import Definition, definitions
from tapecheck.source.module import Module, Site, last_name, per_module
from tapecheck.source.summaries import summary_of

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
# Methods that a framework calls, and whose result it differentiates.
HOOKS = syntax_clues.TRAINING_HOOKS | {"forward"}


def _acts(statement: ast.stmt) -> bool:
    match statement:
        case ast.For() | ast.While() | ast.Expr(ast.Call()):
            return True
        case ast.If(ast.Compare(ast.Name("__name__")) | ast.Compare(_, _, [ast.Name("__name__")])):
            return True
    return False


def is_script(module: Module) -> bool:
    return any(map(_acts, module.tree.body))


@per_module
def only_defines(module: Module) -> bool:
    """Whether its top level, apart from its definitions, uses neither them nor torch."""
    body = module.tree.body
    names = {node.name for node in body if isinstance(node, DEFINITIONS)}
    rest = (
        Site(module, node)
        for node in body
        if not isinstance(node, (*DEFINITIONS, ast.Import, ast.ImportFrom))
    )
    return (
        bool(names)
        and not is_script(module)
        and not any(
            syntax_clues.uses_torch(site)
            or syntax_clues.writes(site)
            or not names.isdisjoint(summary_of(site).called)
            for site in rest
        )
    )


def is_training_hook(function: Definition) -> bool:
    """Whether a framework may differentiate its result: torch's own classes call no such method."""
    owner = function.site.parent.node if function.name[-1] in syntax_clues.TRAINING_HOOKS else None
    bases = owner.bases if isinstance(owner, ast.ClassDef) else []
    return any(last_name(base) not in ("Module", *EMPTY_BASES) for base in bases)


@per_module
def _own_differentiating(module: Module) -> set[str]:
    functions = definitions(module).values()
    return {
        f.name[-1] for f in functions if is_training_hook(f) or syntax_clues.differentiates(f.site)
    }


def differentiates(module: Module) -> bool:
    return bool(_own_differentiating(module)) or syntax_clues.differentiates(
        Site(module, module.tree)
    )


def differentiating_functions(module: Module, elsewhere: Iterable[str] = ()) -> set[str]:
    """The names of the functions that run a backward or a step, or call one that does."""
    functions = definitions(module).values()
    names = _own_differentiating(module) | set(elsewhere)
    while names and (more := {f.name[-1] for f in functions if f.called & names} - names):
        names |= more - {"__init__"}
        if more == {"__init__"}:
            break
    return names


def function_entries(module: Module, differentiating: set[str]) -> list[tuple[Entry, Definition]]:
    """Callers come first, since running one covers its callees."""
    chosen = [
        function
        for function in definitions(module).values()
        if len(function.name) <= 2
        and (function.name[-1] in differentiating or function in _risky_functions(module))
    ]
    called = {"__init__"}.union(*(f.called - {f.name[-1]} for f in chosen))
    chosen.sort(key=lambda f: (f.name[-1] not in differentiating, f.name[-1] in called))
    return [(Entry(module.path, function.name), function) for function in chosen]


@per_module
def _risky_functions(module: Module) -> set[Definition]:
    """Those that may go wrong although they run no backward."""
    classes = {n.name: n for n in module.tree.body if isinstance(n, ast.ClassDef)}

    def may_fail(function: Definition) -> bool:
        name, site = function.name, function.site
        if len(name) == 2 and name[0] in classes and name[1] in ("forward", "__init__"):
            is_exposed = name[1] == "forward" or syntax_clues.builds_weights(site)
            return is_exposed and syntax_clues.writes(site.at(classes[name[0]]))
        return syntax_clues.has_leaves(site) and syntax_clues.writes(site)

    return {
        f
        for f in definitions(module).values()
        if may_fail(f) or _may_miscount(f, classes) or syntax_clues.discards_a_copy(f.site)
    }


def _may_miscount(function: Definition, classes: dict[str, ast.ClassDef]) -> bool:
    name = function.name
    is_a_backward = name[1:] == ("backward",) and name[0] in classes
    return is_a_backward and custom_backwards.looks_miscounted(classes[name[0]])


def enter(vm: Machine, namespace: Namespace, name: tuple[str, ...]) -> None:
    """Call a function with arguments that we cannot see."""
    owner = namespace.find(vm, name[0])
    found = owner.find(name[1]) if isinstance(owner, Class) and len(name) == 2 else owner
    if found is MISSING:
        return
    function = next((f for f in (found, *wrapped_by(found)) if isinstance(f, Function)), None)
    if function is None:
        return
    vm.node, vm.module = function.node, function.namespace.module
    if isinstance(owner, Class):
        if name[1] == "backward" and owner.derives_from("torch.autograd.Function"):
            assumed_training.run_custom_function(vm, owner)
            return
        if name[1] == "__init__":
            owner.call(Call(vm, [], {UNSEEN_ARGUMENTS: None}))
            return
        instance = owner.call(Call(vm, [], {UNSEEN_ARGUMENTS: None}))
        if not isinstance(instance, Instance):
            return
        if name[1] not in HOOKS and not differentiates(vm.module):
            vm.chooser.alternatives.clear()  # how it is built is explored once, from the hook
        instance.is_open = True  # its callers may set more
        if assumed_training.run_by_framework(vm, instance, name[1]):
            return
        if name[1] == "forward" and function.positional[1:]:
            assumed_training.run_forward(vm, instance, vm.attribute(instance, name[1]))
        else:
            assumed_training.run_in_a_loop(vm, instance, name[1], function)
    else:
        vm.apply(found, Call(vm, [], {UNSEEN_ARGUMENTS: None}))
