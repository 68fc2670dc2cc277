"""The code that nbconvert turns into strings: `get_ipython().run_cell_magic('time', '', CODE)`.

It takes the call's place in the tree, with the positions that it has within the string literal.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import NamedTuple

from tapecheck.source.lexing import STRING
from tapecheck.source.magics import LINE_MAGICS_THAT_RUN, runs_its_body
from tapecheck.source.module import Positioned

_PIECE = re.compile(rf"\#[^\r\n]*+|(?P<raw>[rR])?(?P<string>{STRING})", re.DOTALL)
_RAW_CHARACTER = re.compile(r"\r\n|.", re.DOTALL)
_CHARACTER = re.compile(
    r"""\\(?:\r\n?|\n|x..|u.{4}|U.{8}|N\{[^}]*+\}|[0-7]{1,3}|[\\'"abfnrtv])|\r\n|.""", re.DOTALL
)

Point = tuple[int, int]  # as `ast` has it: a line from 1, and a column in UTF-8 bytes


class MagicCall(NamedTuple):
    statement: ast.Expr | ast.Assign
    literal: ast.Constant
    code: str  # as a cell would have it


def magic_calls(tree: ast.Module) -> Iterator[tuple[list[ast.stmt], MagicCall]]:
    """The calls of magics that run their code, each with the block that holds it."""
    for node in list(ast.walk(tree)):
        for name in ("body", "orelse", "finalbody"):
            if isinstance(block := getattr(node, name, None), list):
                yield from ((block, call) for call in list(filter(None, map(_as_call, block))))


def _as_call(statement: ast.stmt) -> MagicCall | None:
    if not isinstance(statement, (ast.Expr, ast.Assign)):
        return None
    match statement.value:
        case ast.Call(
            ast.Attribute(ast.Call(ast.Name("get_ipython")), method),
            [*names, ast.Constant(str(code)) as literal],
        ):
            match method, names:
                case "run_cell_magic", [ast.Constant(str(name)), ast.Constant(str(arguments))] if (
                    runs_its_body(name, arguments)
                ):
                    return MagicCall(statement, literal, code)
                case "run_line_magic", [ast.Constant(name)] if name in LINE_MAGICS_THAT_RUN:
                    is_code = not code.lstrip().startswith("-")  # and no option
                    return MagicCall(statement, literal, code) if is_code else None
                case "magic", [] if code.partition(" ")[0] in LINE_MAGICS_THAT_RUN:
                    return MagicCall(statement, literal, code)  # before IPython 5; an automagic
    return None


def as_written(call: ast.expr) -> str | None:
    """The magic that this call stands for, as a cell would have it."""
    match call:
        case ast.Call(ast.Attribute(ast.Call(ast.Name("get_ipython")), method), arguments):
            texts = [a.value if isinstance(a, ast.Constant) else None for a in arguments]
            match method, texts:
                case "run_cell_magic", [str(name), str(line), str(body)]:
                    return f"%%{name} {line}\n{body}"
                case "run_line_magic", [str(name), str(line)]:
                    return f"%{name} {line}"
                case "magic", [str(line)]:
                    return f"%{line.removeprefix('%')}"
                case "run_cell_magic" | "run_line_magic" | "magic" | "run_cell" | "ex", _:
                    return f"%run {ast.unparse(call)}"  # it may run anything
    return None


def put_in_place(block: list[ast.stmt], call: MagicCall, body: list[ast.stmt]) -> None:
    match call.statement, body:
        case ast.Assign(), [ast.Expr(value)]:
            call.statement.value = value
        case ast.Expr(), [_, *_]:
            index = block.index(call.statement)
            block[index : index + 1] = body


def mover(call: MagicCall, spelling: str) -> Callable[[Positioned], None]:
    """Moves a node from its position in the code to that in the literal, which is spelt so."""
    starts: list[Point] = []  # for each byte of the code
    ends: list[Point] = []
    for character, (start, end) in zip(call.code, _characters(call.literal, spelling), strict=True):
        size = len(character.encode(errors="surrogatepass"))
        starts += [start] * size
        ends += [end] * size
    lines = call.code.encode(errors="surrogatepass").splitlines(keepends=True)
    line_starts = [0, *accumulate(map(len, lines))]

    def byte(line: int, column: int) -> int:
        # Before Python 3.12, positions within an f-string can lie anywhere.
        return max(0, min(line_starts[min(line - 1, len(lines))] + column, len(starts) - 1))

    def move(node: Positioned) -> None:
        assert node.end_lineno is not None
        assert node.end_col_offset is not None
        node.lineno, node.col_offset = starts[byte(node.lineno, node.col_offset)]
        node.end_lineno, node.end_col_offset = ends[byte(node.end_lineno, node.end_col_offset - 1)]

    return move


def _characters(literal: ast.Constant, spelling: str) -> Iterator[tuple[Point, Point]]:
    """Where the spelling of each character of the literal's value starts and ends."""
    points = [(literal.lineno, literal.col_offset)]
    for index, character in enumerate(spelling):
        line, column = points[-1]
        ends_line = character in "\r\n" and not spelling.startswith("\r\n", index)
        points.append((line + 1, 0) if ends_line else (line, column + len(character.encode())))
    for piece in _PIECE.finditer(spelling):
        if string := piece["string"]:
            quotes = 3 if string[:3] in ('"""', "'''") else 1
            characters = _RAW_CHARACTER if piece["raw"] else _CHARACTER
            for found in characters.finditer(
                spelling, piece.start("string") + quotes, piece.end() - quotes
            ):
                if found[0] not in ("\\\n", "\\\r", "\\\r\n"):
                    yield points[found.start()], points[found.end()]
