"""Where the program's text could use a part of a module."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tapecheck.checks.data_parallel.conditions import Conditions
from tapecheck.checks.evidence import scope_of
from tapecheck.libraries.torch.nn.module_tree import ModuleValue
from tapecheck.source.module import (
    Site,
    attribute_name,
    defined_name,
    elements_of,
    is_store,
    last_name,
)
from tapecheck.source.summaries import imported_names

# What is done with a layer apart from computing with it.
UPKEEP = frozenset(
    {
        *("parameters", "named_parameters", "modules", "state_dict", "load_state_dict", "apply"),
        *("train", "eval", "data", "reset_parameters", "shape", "size", "dtype", "device"),
        *("requires_grad", "requires_grad_", "in_features", "out_features"),
    }
)
DEEPEST_CALLER = 2


def class_bodies(owner: ModuleValue) -> list[Site]:
    return [cls.definition for cls in owner.cls.order if cls.definition is not None]


def assignments(owner: ModuleValue, name: str) -> list[Site]:
    """The statements of its classes that set this attribute."""
    found = (site for body in class_bodies(owner) for site in _attributes(body, name))
    return [site.statement for site in found if is_store(site.node) and _is_of_self(site)]


def may_have_another_name(owner: ModuleValue, name: str) -> bool:
    """Whether the attribute is assigned from a variable that is used again, or beside another."""
    for statement in assignments(owner, name):
        if isinstance(node := statement.node, ast.Assign):
            given = {
                each.id for each in (node.value, *elements_of(node.value)) if type(each) is ast.Name
            }
            names = (each for each in ast.walk(scope_of(statement).node) if type(each) is ast.Name)
            reads = [each for each in names if each.id in given and not is_store(each)]
            if len(node.targets) > 1 or len(reads) > len(given):
                return True
    return False


def readings(owner: ModuleValue, name: str, conditions: Conditions) -> list[Site]:
    """In its own classes, and through any other variable in the code that ran or might have."""
    vm = conditions.run.vm
    script = vm.importer.first.module
    ran = [site for site in vm.called if site.module.path.is_absolute()]
    scopes = (*ran, *conditions.functions_left_out, Site(script, script.tree))
    own = (site for body in class_bodies(owner) for site in _attributes(body, name))
    others = (site for scope in scopes for site in _attributes(scope, name))
    found = {*own, *(site for site in others if not _is_of_self(site))}
    return sorted(
        (site for site in found if not is_store(site.node) and _may_be_of_a_module(site)),
        key=lambda site: (site.module.path, site.span.start),
    )


def uses(owner: ModuleValue, name: str, conditions: Conditions) -> list[Site]:
    return [site for site in readings(owner, name, conditions) if not _is_upkeep(site)]


def _may_be_of_a_module(attribute: Site) -> bool:
    """Unlike `torch.norm` and `p.grad.norm`."""
    match attribute.node:
        case ast.Attribute(ast.Name(whole)):
            return (
                not imported_names(attribute.module).get(whole, "").startswith(("torch", "numpy"))
            )
        case ast.Attribute(ast.Attribute(_, "grad" | "data" | "linalg" | "functional")):
            return False
    return True


def always_skipped_by(
    owner: ModuleValue, name: str, conditions: Conditions, depth: int = DEEPEST_CALLER
) -> list[Site] | None:
    """The sure branches that keep the run from all its uses. None if some use may run."""
    run, found = conditions.run, []
    for use in uses(owner, name, conditions):
        sure = (b for b, always in conditions.skipping(use) if always)
        if branches := [branch for branch in sure if branch not in conditions.supposed]:
            found.append(branches[0])
            continue
        function = scope_of(use)
        method = defined_name(function.node)
        is_called_by_name = method not in ("", "forward") and not method.startswith("__")
        if function in run.vm.called or not (depth and is_called_by_name):
            return None
        if function.parent not in class_bodies(owner):
            return None
        if (further := always_skipped_by(owner, method, conditions, depth - 1)) is None:
            return None
        found += further
    return found


def _attributes(scope: Site, name: str) -> Iterator[Site]:
    return (scope.at(n) for n in scope.nodes_mentioning(name) if attribute_name(n) == name)


def _is_of_self(attribute: Site) -> bool:
    match attribute.node, scope_of(attribute).node:
        case ast.Attribute(ast.Name(owner)), ast.FunctionDef(_, ast.arguments(args=[first, *_])):
            return owner == first.arg and isinstance(scope_of(attribute).parent.node, ast.ClassDef)
    return False


def _is_upkeep(use: Site) -> bool:
    for outer in use.ancestors():
        if attribute_name(outer.node) in UPKEEP:
            return True
        if not isinstance(outer.node, (ast.Attribute, ast.Subscript)):
            match outer.node:
                case ast.Call(ast.Attribute(package)):
                    return last_name(package) == "init"
            return False
    return False
