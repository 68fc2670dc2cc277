"""Finds the places of a tree where code was left unread, and puts an `UnreadCode` in each."""

from __future__ import annotations

import ast
import re
from bisect import bisect_left
from collections.abc import Iterator

from tapecheck.source import magic_calls, magics, masking, unread_code
from tapecheck.source.module import Module
from tapecheck.source.text import LINE_END, Span
from tapecheck.source.unread_code import UnreadCode

_COMMAND = re.compile(r"(?:\\(?:\r\n?|\n)|[^\r\n])*+")
_CELL_HEADER = re.compile(r"%%(\w*+)([^\r\n]*+)")
_FIRST_CODE = re.compile(r"(?:\s++|#[^\r\n]*+)*+")
# Colab and jupytext comment out a magic's line, or its whole cell.
_COMMENTED_OUT = re.compile(
    r"^# (%%\w[^\r\n]*+(?:\r?\n#(?! ?%%(?!\w))[^\r\n]*+)*+|%\w[^\r\n]*+)", re.MULTILINE
)
_COMMENT_MARK = re.compile(r"(?<=\n)# ?")


def for_broken_cell(cell: Span) -> ast.stmt:
    blank = _FIRST_CODE.match(cell.text)
    assert blank
    first_code = Span(cell.source, cell.start + blank.end(), cell.end)
    return _statement(unread_code.of_broken_code(cell.text), first_code)


def mark_magics(module: Module) -> None:
    """In place of what masking left of each."""
    for statement in statements_in(module.tree):
        match statement:
            case ast.Expr(ast.Constant(0) as mask) if module.text_of(mask) != "0":
                text = _command_at(module, module.span(mask).start)
                header = _CELL_HEADER.match(text)
                is_read = header is not None and magics.runs_its_body(header[1], header[2])
                if not (is_read or text[:1].isdigit()) and (node := unread_code.of_magic(text)):
                    statement.value = ast.copy_location(node, mask)
            case (
                ast.Assign(value=ast.Name(filler) as name)
                | ast.AnnAssign(value=ast.Name(filler) as name)
            ) if not filler.strip("_") and module.text_of(name)[:1] in ("!", "%"):
                node = unread_code.of_assigned_command(_command_at(module, module.span(name).start))
                statement.value = ast.copy_location(node, name)


def mark_calls_of_magics(tree: ast.Module) -> None:
    """Those that are still in the tree, since their code was not put in their place."""
    for statement in statements_in(tree):
        if isinstance(statement, (ast.Expr, ast.Assign)):
            text = magic_calls.as_written(statement.value)
            if text is not None and (node := unread_code.of_magic(text)):
                statement.value = ast.copy_location(node, statement.value)


def mark_commented_magics(module: Module) -> None:
    source, body = module.source, module.tree.body
    for comment in _COMMENTED_OUT.finditer(source.text):
        if node := unread_code.of_magic(_COMMENT_MARK.sub("", comment[1])):
            statement = _statement(node, Span(source, *comment.span(1)))
            index = bisect_left(body, statement.lineno, key=lambda each: each.lineno)
            if not index or (body[index - 1].end_lineno or 0) < statement.lineno:
                body.insert(index, statement)


def unread_in(tree: ast.AST) -> tuple[UnreadCode, ...]:
    return tuple(
        statement.value
        for statement in statements_in(tree)
        if isinstance(statement, (ast.Expr, ast.Assign, ast.AnnAssign))
        and isinstance(statement.value, UnreadCode)
    )


def statements_in(tree: ast.AST) -> Iterator[ast.stmt]:
    pending = [tree]
    while pending:
        if isinstance(node := pending.pop(), ast.stmt):
            yield node
        pending += (part for part in ast.iter_child_nodes(node) if not isinstance(part, ast.expr))


def _command_at(module: Module, start: int) -> str:
    """A magic's line, or the rest of the cell after a cell magic."""
    text = module.source.text
    if text.startswith("%%", start):
        cell = module.source.cell_at(start)
        return text[start : cell.end if cell else masking.next_cell_mark(text, start)]
    command = _COMMAND.match(text, start)
    assert command
    return command[0]


def _statement(node: UnreadCode, code: Span) -> ast.stmt:
    source = code.source
    index = source.line_index(code.start)
    margin = source.text[source.line_starts[index] : code.start]
    node.lineno = node.end_lineno = index + 1
    node.col_offset = len(margin.encode(errors="surrogatepass"))
    first_line = LINE_END.split(code.text, maxsplit=1)[0].partition("#")[0].rstrip()
    node.end_col_offset = node.col_offset + len(first_line.encode(errors="surrogatepass"))
    return ast.copy_location(ast.Expr(node), node)
