"""What a piece of syntax mentions, for choosing what to run without running it."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from tapecheck.source.module import Module, Site, elements_of, last_name, per_module

REMEMBERED_FILES = 64
_LEAVES = frozenset({ast.Constant, ast.Load, ast.Store, ast.Del, str, type(None)})


@dataclass(slots=True)
class Summary:
    kinds: set[type] = field(default_factory=set)  # of its nodes
    names: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    assigned: set[str] = field(default_factory=set)  # names and attributes, by a plain `=`
    keywords: set[str] = field(default_factory=set)
    called_names: set[str] = field(default_factory=set)  # the `f` of `f()`
    called_methods: set[tuple[str, str]] = field(default_factory=set)  # `a.b.f()` gives (b, f)
    discarded_methods: set[str] = field(default_factory=set)  # `x.f()` as a whole statement
    operators: set[type] = field(default_factory=set)  # of augmented assignments
    assigns_items: bool = False  # other than entries that a string names
    passes_true: bool = False  # by position

    @property
    def methods(self) -> set[str]:
        return {method for _, method in self.called_methods}

    @property
    def called(self) -> set[str]:
        return self.called_names | self.methods


_BY_TEXT: dict[Path, dict[int, Summary]] = {}  # an edit leaves most of a file's as they were


def _remembered(site: Site) -> Summary:
    path, key = site.module.path, hash(site.text)
    known = _BY_TEXT[path] = _BY_TEXT.pop(path, {})
    summary = known[key] = known.pop(key) if key in known else _summarize(site.node)
    if len(known) > len(site.module.source.line_starts):
        del known[next(iter(known))]
    if len(_BY_TEXT) > REMEMBERED_FILES:
        del _BY_TEXT[next(iter(_BY_TEXT))]
    return summary


def summary_of(site: Site) -> Summary:
    module, node = site
    known: Summary | None = module.derived.get(("summary", node))
    if known is None:
        if isinstance(node, (ast.Module, ast.ClassDef)):
            parts = [*node.body, *(node.bases if isinstance(node, ast.ClassDef) else ())]
            known = combined(summary_of(site.at(part)) for part in parts)
        else:
            known = _remembered(site)
        module.derived["summary", node] = known
    return known


def combined(summaries: Iterable[Summary]) -> Summary:
    whole = Summary()
    for part in summaries:
        whole.kinds |= part.kinds
        whole.names |= part.names
        whole.attributes |= part.attributes
        whole.assigned |= part.assigned
        whole.keywords |= part.keywords
        whole.called_names |= part.called_names
        whole.called_methods |= part.called_methods
        whole.discarded_methods |= part.discarded_methods
        whole.operators |= part.operators
        whole.assigns_items |= part.assigns_items
        whole.passes_true |= part.passes_true
    return whole


def _summarize(root: ast.AST) -> Summary:
    found = Summary()
    pending: list[object] = list(root.body) if isinstance(root, ast.FunctionDef) else [root]
    while pending:
        node = pending.pop()
        if type(node) is ast.Name:
            found.names.add(node.id)
        elif type(node) is ast.Attribute:
            found.attributes.add(node.attr)
            pending.append(node.value)
        elif type(node) is list:
            pending += node
        elif (kind := type(node)) not in _LEAVES and isinstance(node, ast.AST):
            found.kinds.add(kind)
            _note(found, node)
            pending += [getattr(node, name, None) for name in node._fields]
    return found


def _note(found: Summary, node: ast.AST) -> None:
    if type(node) is ast.Call:
        if type(callee := node.func) is ast.Attribute:
            found.called_methods.add((last_name(callee.value), callee.attr))
        elif type(callee) is ast.Name:
            found.called_names.add(callee.id)
        if node.args and type(last := node.args[-1]) is ast.Constant:
            found.passes_true |= last.value is True
    elif type(node) is ast.keyword:
        found.keywords.add(node.arg or "")
    elif type(node) is ast.Assign:
        targets = (each for target in node.targets for each in elements_of(target) or [target])
        found.assigned.update(filter(None, map(last_name, targets)))
    elif type(node) is ast.AugAssign:
        found.operators.add(type(node.op))
    elif type(node) is ast.Subscript and type(node.ctx) is ast.Store:
        is_entry = type(node.slice) is ast.Constant and type(node.slice.value) is str
        found.assigns_items |= not is_entry
    elif type(node) is ast.Expr and type(call := node.value) is ast.Call:
        if type(call.func) is ast.Attribute and not call.args:
            found.discarded_methods.add(call.func.attr)


@per_module
def imported_names(module: Module) -> dict[str, str]:
    """The dotted name that each import outside a function gives to a name."""
    found: dict[str, str] = {}
    pending: list[ast.AST] = list(module.tree.body)
    while pending:
        match pending.pop():
            case ast.Import(names):
                for alias in names:
                    root = alias.name.partition(".")[0]
                    found[alias.asname or root] = alias.name if alias.asname else root
            case ast.ImportFrom(package, names, level):
                prefix = "." * level + (package or "")
                found |= {a.asname or a.name: f"{prefix}.{a.name}" for a in names}
            case ast.If() | ast.Try() | ast.ExceptHandler() as block:
                pending += ast.iter_child_nodes(block)
    return found
