"""Versions of a training script that no cache has seen, and whose right answer is known."""

from __future__ import annotations

import ast
import tokenize
from pathlib import Path
from typing import NamedTuple

from tools.benchmark.programs import CannotMeasure


class Edit(NamedTuple):
    text: str
    has_bug: bool

    def is_answered_by(self, codes: list[object]) -> bool:
        return ("backward-twice" in codes) == self.has_bug


def read(path: Path) -> str:
    with tokenize.open(path) as file:
        return file.read()


class Script:
    def __init__(self, path: Path) -> None:
        self.path, self.text = path, read(path)
        self.lines = self.text.split("\n")
        tree = ast.parse(self.text)
        calls = [
            node
            for node in ast.walk(tree)
            if _is_backward(node) and isinstance(node, ast.Expr)
            if not self.lines[node.lineno - 1][: node.col_offset].strip()
        ]
        if not calls:
            raise CannotMeasure(f"{path} has no `.backward()` statement on a line of its own")
        # Repeating `compute().backward()` builds the graph again, and is no bug.
        self._call = call = min(calls, key=lambda node: (_is_on_a_result(node), node.lineno))
        self._first, self._end = call.lineno - 1, call.end_lineno or call.lineno
        self._indent = call.col_offset
        outermost = next(s for s in tree.body if call.lineno <= (s.end_lineno or 0))
        self._top = min(
            n.lineno for n in ast.walk(outermost) if isinstance(n, (ast.stmt, ast.expr))
        )

    @property
    def title(self) -> str:
        return f"{self.path.parent.name}/{self.path.name}"

    @property
    def loss_position(self) -> tuple[int, int]:
        """The line and the column of the last variable that the first backward is called on."""
        names = [node for node in ast.walk(self._loss) if isinstance(node, ast.Name)]
        name = max(names, key=lambda node: (node.lineno, node.col_offset), default=self._loss)
        return name.lineno - 1, name.col_offset

    @property
    def _loss(self) -> ast.expr:
        call = self._call.value
        assert isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute)
        return call.func.value

    def edit(self, number: int) -> Edit:
        """A new assignment goes before the first backward, which an odd `number` also repeats."""
        has_bug = number % 2 == 1
        call = self.lines[self._first : self._end]
        new = [f"{call[0][: self._indent]}edit_number = {number}", *(call if has_bug else ())]
        return Edit("\n".join(self.lines[: self._first] + new + self.lines[self._first :]), has_bug)

    def carrying(self, number: int) -> str:
        """The first backward also takes the losses of earlier rounds, so only its second fails."""
        lines, name = self.lines, f"losses_{number}"
        indent = lines[self._first][: self._indent]
        new = [
            f"{indent}{name}.append({ast.unparse(self._loss)})",
            f"{indent}sum({name}).backward()",
        ]
        top = self._top - 1
        before = [*lines[:top], f"{name} = []", *lines[top : self._first]]
        return "\n".join([*before, *new, *lines[self._end :]])


def _is_backward(node: ast.AST) -> bool:
    match node:
        case ast.Expr(ast.Call(ast.Attribute(attr="backward"))):
            return True
    return False


def _is_on_a_result(backward: ast.Expr) -> bool:
    match backward:
        case ast.Expr(ast.Call(ast.Attribute(ast.Call(args=[])))):
            return True
    return False
