"""What an unseen caller may do to an object, before and between the calls of one method."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.classes import Class, Instance
from tapecheck.interpreter.values.containers import Container
from tapecheck.interpreter.values.functions import Function
from tapecheck.interpreter.values.gaps import Gap
from tapecheck.interpreter.values.objects import (
    MISSING,
    UNSEEN_ARGUMENTS,
    Call,
    Unknown,
    is_number,
    wrapped_by,
)
from tapecheck.interpreter.values.origins import USER
from tapecheck.libraries.torch import syntax_clues
from tapecheck.libraries.torch.nested_values import MOST_NESTED_VALUES, parts, tensors_in
from tapecheck.libraries.torch.nn.module_tree import ModuleValue
from tapecheck.source.definitions import definitions
from tapecheck.source.module import Site
from tapecheck.source.summaries import Summary, combined, summary_of

# Python or torch calls these, although no code names them.
IMPLIED = frozenset({"forward", "__call__", "__len__", "__getitem__", "__iter__", "__next__"})
FILLING_OR_EMPTYING = frozenset(
    {"append", "appendleft", "extend", "add", "insert", "update", "clear", "pop", "popleft"}
)


class OtherMethods:
    """Those of an object, and of its parts, that the entry point does not call by itself."""

    def __init__(self, vm: Machine, instance: Instance, entry: str) -> None:
        self.vm = vm
        self.instance = instance
        self.entry = entry
        self._neighbours = definitions(vm.importer.first.module).values()

    def set_up(self) -> None:
        """Call those that build the networks and optimizers which the entry point lacks."""
        called, used = self._at_work(_objects_within(self.instance))
        for name, method in _methods(self.instance.cls):
            site = method.signature.site
            if name not in called and syntax_clues.sets_up(site):
                if any(self._lacks(each) for each in _changed(site).own & used.attributes):
                    call = Call(self.vm, [], {UNSEEN_ARGUMENTS: None})
                    self.vm.apply(self.vm.attribute(self.instance, name), call)

    def _lacks(self, name: str) -> bool:
        held = self.instance.peek(name)
        return held is None or (held is MISSING and self.instance.cls.find(name) is MISSING)

    def doubt_what_they_change(self) -> None:
        """They may have filled a buffer, moved a counter or reset a state."""
        called, used = self._at_work(owners := _objects_within(self.instance))
        at_work = called | used.called
        by_helpers: dict[str, Site] = {}  # the first that changes each attribute
        for helper in (f.site for f in self._neighbours if f.name[-1] not in at_work):
            by_helpers = dict.fromkeys(_changed(helper).of_others, helper) | by_helpers
        methods = {cls: list(_methods(cls)) for cls in _classes_of(owners)}
        for owner in owners:
            changers = {name: by_helpers[name] for name in owner.attributes if name in by_helpers}
            for name, method in methods[owner.cls]:
                for attribute in _changed_unseen(owner, name, method, called):
                    changers.setdefault(attribute, method.signature.site)
            for attribute, site in changers.items():
                _doubt(owner, attribute, Gap(gaps.NOT_CALLED, site))

    def forget_graphs(self) -> None:
        gap = Gap(gaps.NOT_CALLED, self.instance.created, self.entry)
        for owner in _objects_within(self.instance):
            for name in [name for name in owner.attributes if _has_graph(owner, name)]:
                _doubt(owner, name, gap)

    def _at_work(self, owners: list[Instance]) -> tuple[set[str], Summary]:
        """The names of the methods that the entry point may come to, and all that these mention."""
        methods = [each for cls in _classes_of(owners) for each in _methods(cls)]
        self.vm.tick(len(methods))
        names, summaries = {self.entry, *IMPLIED}, list[Summary]()
        while found := [method for name, method in methods if name in names]:
            methods = [each for each in methods if each[0] not in names]
            summaries += (more := [summary_of(method.signature.site) for method in found])
            names.update(*(summary.attributes for summary in more))
        return names | {"__init__"}, combined(summaries)


def _changed_unseen(owner: Instance, name: str, method: Function, called: set[str]) -> set[str]:
    """The attributes that this method may change, or an override of it."""
    if name not in called:
        return _changed(method.signature.site).own & owner.attributes.keys()
    if _is_left_to_subclasses(method) and owner.cls.find(name) is method:
        return {each for each in owner.attributes if _has_graph(owner, each)}
    return set()


def _is_left_to_subclasses(method: Function) -> bool:
    body = [] if isinstance(method.node, ast.Lambda) else method.node.body
    values = (each.value if isinstance(each, (ast.Expr, ast.Return)) else each for each in body)
    return all(value is None or isinstance(value, (ast.Pass, ast.Constant)) for value in values)


def _has_graph(owner: Instance, name: str) -> bool:
    return name != "_members" and any(tensor.node for tensor in tensors_in(owner.attributes[name]))


def _doubt(owner: Instance, name: str, gap: Gap) -> None:
    held = owner.attributes[name]
    if _has_graph(owner, name) or held is None:
        owner.attributes[name] = Unknown(gap=gap)
    elif is_number(held) and held == 0:
        owner.attributes[name] = Unknown()
    elif isinstance(held, Container) and not held.size():
        held.leave_out(None)


def _objects_within(root: Instance) -> list[Instance]:
    found = {id(root): root}
    pending = [root]
    while pending and len(found) < MOST_NESTED_VALUES:
        owner = pending.pop()
        held = [*owner.attributes.values()]
        held += (value for _, value in owner.members()) if isinstance(owner, ModuleValue) else ()
        for part in parts(tuple(held)):
            if isinstance(part, Instance) and id(part) not in found:
                found[id(part)] = part
                pending.append(part)
    return list(found.values())


def _classes_of(owners: list[Instance]) -> list[Class]:
    return list(dict.fromkeys(owner.cls for owner in owners))


def _methods(cls: Class) -> Iterator[tuple[str, Function]]:
    """The user's own, overridden ones included."""
    for ancestor in cls.order:
        for name, value in ancestor.attributes.items():
            for function in (value, *wrapped_by(value)):
                if isinstance(function, Function) and function.namespace.origin is USER:
                    yield name, function


class _Changes(NamedTuple):
    """The attributes that a function assigns, fills or empties."""

    own: set[str]  # of its receiver
    of_others: set[str]


def _changed(function: Site) -> _Changes:
    module, node = function
    if (key := ("changed attributes", node)) not in module.derived:
        found = module.derived[key] = _Changes(set(), set())
        receiver = _receiver_of(function)
        for target in map(_target, ast.walk(node)):
            if isinstance(target, ast.Attribute):
                is_own = isinstance(target.value, ast.Name) and target.value.id == receiver
                (found.own if is_own else found.of_others).add(target.attr)
    changes: _Changes = module.derived[key]
    return changes


def _receiver_of(function: Site) -> str:
    match function.node, function.parent.node:
        case ast.FunctionDef(args=ast.arguments(args=[first, *_])), ast.ClassDef():
            return first.arg
    return ""


def _target(node: ast.AST) -> ast.AST | None:
    match node:
        case ast.Attribute(ctx=ast.Store() | ast.Del()):
            return node
        case ast.Subscript(whole, ctx=ast.Store() | ast.Del()):
            return whole
        case ast.Call(ast.Attribute(whole, name)) if name in FILLING_OR_EMPTYING | {"detach_"}:
            return whole
    return None
