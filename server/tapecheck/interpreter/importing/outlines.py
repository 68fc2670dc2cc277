"""Which of a module's top-level statements a name depends on."""

from __future__ import annotations

import ast

from tapecheck.source.module import Module, called_name, per_module

REFLECTION = frozenset({"import_module", "__import__", "getmembers"})


class Outline:
    """Which top-level statements bind or change each name."""

    def __init__(self, module: Module) -> None:
        self.concerning: dict[str, list[ast.stmt]] = {}
        self.stars: list[ast.ImportFrom] = []
        self._bound: set[str] = set()
        self._changed: set[str] = set()
        for statement in module.tree.body:
            for name in dict.fromkeys(self._names(statement)):
                self.concerning.setdefault(name, []).append(statement)
        self.setting_any = self.concerning.get("globals", [])  # as `globals()[name] = value` does
        for name in self._changed - self._bound:  # such as `range`, in `for i in range(3)`
            self.concerning.pop(name, None)

    def _names(self, statement: ast.stmt) -> list[str]:
        bound, changed = [], []
        match statement:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                bound = [statement.name]
            case ast.ImportFrom(names=[ast.alias("*")]):
                self.stars.append(statement)
            case ast.Import() | ast.ImportFrom():
                bound = [(a.asname or a.name).partition(".")[0] for a in statement.names]
            case ast.Assign([target]) | ast.AugAssign(target) if _holds_a_call(target):
                changed = _roots(target)  # `vars(options)[name] = 1` does not bind `vars`
            case ast.Assign(targets):
                bound = [name for target in targets for name in _roots(target)]
            case ast.AnnAssign(target) | ast.AugAssign(target):
                bound = _roots(target)
            case ast.Expr(ast.Call(ast.Attribute() as method)):
                changed = _roots(method)
            case ast.For(_, items, body) if _only_sets_up(statement):
                changed = _roots(items) + [name for inner in body for name in self._names(inner)]
            case ast.If(ast.Name("TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING"), _, rest):
                changed = [name for child in rest for name in self._names(child)]
            case ast.If() | ast.Try() | ast.With():
                children = [n for n in ast.iter_child_nodes(statement) if isinstance(n, ast.stmt)]
                if isinstance(statement, ast.Try):
                    children += [s for handler in statement.handlers for s in handler.body]
                changed = [name for child in children for name in self._names(child)]
        self._bound.update(bound)
        self._changed.update(changed)
        return bound + changed


outline = per_module(Outline)


def _only_sets_up(loop: ast.For) -> bool:
    """A loop that fills or configures objects. One with variables of its own is the program."""
    return any(called_name(node) in REFLECTION for node in ast.walk(loop)) or not any(
        isinstance(node, (ast.For, ast.While))
        or (isinstance(node, ast.Assign) and isinstance(node.targets[0], (ast.Name, ast.Tuple)))
        for statement in loop.body
        for node in ast.walk(statement)
        if isinstance(node, ast.stmt)
    )


def _holds_a_call(target: ast.expr) -> bool:
    while isinstance(target, (ast.Attribute, ast.Subscript)):
        target = target.value
    return isinstance(target, ast.Call)


def _roots(node: ast.expr) -> list[str]:
    while isinstance(node, (ast.Attribute, ast.Subscript, ast.Starred, ast.Call)):
        node = node.func if isinstance(node, ast.Call) else node.value
    if isinstance(node, (ast.Tuple, ast.List)):
        return [name for element in node.elts for name in _roots(element)]
    return [node.id] if isinstance(node, ast.Name) else []
