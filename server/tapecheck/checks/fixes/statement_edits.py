"""Edits that add, wrap or remove whole statements, in the file's indentation and line ends."""

from __future__ import annotations

import ast
import re

from tapecheck.source.module import WITH_BODIES, Site
from tapecheck.source.text import LINE_END, Edit


def block_of(statement: Site) -> list[Site]:
    """The statements of its block, itself among them."""
    for _, value in ast.iter_fields(statement.parent.node):
        if isinstance(value, list) and statement.node in value:
            return [statement.at(node) for node in value]
    return [statement]


def line_bounds(statement: Site) -> tuple[int, int]:
    """From the start of its first line to the end of its last, without the line end."""
    span, source = statement.span, statement.module.source
    last = source.line_index(span.end)
    start = source.line_starts[source.line_index(span.start)]
    return start, source.line_starts[last] + len(source.line_text(last))


def indentation(statement: Site) -> str:
    """All that comes before it on its line."""
    return statement.module.source.text[line_bounds(statement)[0] : statement.span.start]


def is_simple(statement: Site) -> bool:
    return not isinstance(statement.node, WITH_BODIES)


def stands_alone(statement: Site) -> bool:
    """Whether no other statement, and no `for ...:`, shares its lines."""
    rest = statement.module.source.text[statement.span.end : line_bounds(statement)[1]]
    rest = rest.strip().removeprefix(";").lstrip()
    is_first = not indentation(statement).strip() and not _continues_a_line(statement)
    return is_first and (not rest or rest.startswith("#"))


def _continues_a_line(statement: Site) -> bool:
    source = statement.module.source
    above = (
        source.line_text(index - 1) if (index := source.line_index(statement.span.start)) else ""
    )
    return above.endswith("\\") and "#" not in above


def _has_multiline_string(statement: Site) -> bool:
    """Indenting its lines would change that string."""
    strings = (n for n in ast.walk(statement.node) if isinstance(n, (ast.Constant, ast.JoinedStr)))
    texts = (statement.at(node).text for node in strings if node.lineno != node.end_lineno)
    return any('"""' in text or "'''" in text or "\\" in text for text in texts)


def lines_of(*statements: Site) -> list[str]:
    """Their lines with their comments, without their indentation."""
    return [line for statement in statements for line in _lines(statement)]


def _lines(statement: Site) -> list[str]:
    if _has_multiline_string(statement) or not stands_alone(statement):
        return [statement.text]
    start, end = line_bounds(statement)
    indent, text = indentation(statement), statement.module.source.text[start:end]
    return [line.removeprefix(indent) for line in LINE_END.split(text)]


def _indented(statement: Site, lines: list[str], indent: str) -> str:
    return statement.module.source.newline.join(indent + line if line else line for line in lines)


def _fit_on_one_line(lines: list[str]) -> bool:
    return not any("#" in line or line[:1] in " \t@" or line.endswith(":") for line in lines)


def insert_before(statement: Site, lines: list[str]) -> list[Edit]:
    path, start = statement.module.path, statement.span.start
    if isinstance(statement.node, ast.If) and statement.text.startswith("elif"):
        return []
    if stands_alone(statement):
        start, text = line_bounds(statement)[0], _indented(statement, lines, indentation(statement))
        return [Edit(path, start, start, text + statement.module.source.newline)]
    if _fit_on_one_line(lines):
        return [Edit(path, start, start, "".join(f"{line}; " for line in lines))]
    return _unfolded(statement, [*lines, statement.text])


def insert_after(statement: Site, lines: list[str]) -> list[Edit]:
    path, end = statement.module.path, statement.span.end
    if stands_alone(statement):
        end, text = line_bounds(statement)[1], _indented(statement, lines, indentation(statement))
        return [Edit(path, end, end, statement.module.source.newline + text)]
    if _fit_on_one_line(lines):
        return [Edit(path, end, end, "".join(f"; {line}" for line in lines))]
    return _unfolded(statement, [statement.text, *lines])


def wrap(statement: Site, header: str) -> list[Edit]:
    unit = _indentation_unit(statement)
    return rewrite(statement, [header, *(unit + line for line in lines_of(statement))])


def rewrite(statement: Site, lines: list[str]) -> list[Edit]:
    """Put these lines in its place."""
    if not stands_alone(statement):
        return _unfolded(statement, lines)
    text = _indented(statement, lines, indentation(statement))
    return [Edit(statement.module.path, *line_bounds(statement), text)]


def _indentation_unit(statement: Site) -> str:
    """That of the nearest indented block around it, or else of the file."""
    for inner in (statement, *statement.ancestors()):
        if isinstance(inner.node, ast.stmt) and inner.parent.node is not inner.module.tree:
            if unit := _leading_space(inner).removeprefix(_leading_space(inner.parent)):
                return unit
    return "\t" if re.search(r"^\t", statement.module.source.text, re.MULTILINE) else "    "


def _leading_space(site: Site) -> str:
    if isinstance(site.node, ast.match_case):  # it has no position, but its pattern has
        site = site.at(site.node.pattern)
    text = indentation(site)
    return text[: len(text) - len(text.lstrip())]


def _line_mates(statement: Site) -> list[Site]:
    """The statements that semicolons join it to, itself among them."""
    groups: list[list[Site]] = []
    for member in block_of(statement):
        if not groups or not indentation(member).rstrip().endswith(";"):
            groups.append([])
        groups[-1].append(member)
    return next(group for group in groups if statement in group)


def _unfolded(statement: Site, lines: list[str]) -> list[Edit]:
    """Give each statement on its line a line of its own, with `lines` in its place."""
    mates, source = _line_mates(statement), statement.module.source
    lines = [line for mate in mates for line in (lines if mate == statement else [mate.text])]
    before, start, end = indentation(mates[0]), line_bounds(mates[0])[0], mates[-1].span.end
    if _continues_a_line(mates[0]):
        return []
    if not before.strip():
        return [Edit(source.path, start, end, _indented(statement, lines, before))]
    if not before.rstrip().endswith(":") or before.lstrip().startswith("%"):
        return []  # a magic, such as `%time`, which holds for this line only
    indent = _leading_space(statement.parent) + _indentation_unit(statement)
    text = source.newline + _indented(statement, lines, indent)
    return [Edit(source.path, start + len(before.rstrip()), end, text)]


def remove(*statements: Site) -> list[Edit]:
    return [edit for statement in statements for edit in _removal(statement)]


def _removal(statement: Site) -> list[Edit]:
    source, span, mates = statement.module.source, statement.span, _line_mates(statement)
    if len(mates) > 1:
        place = mates.index(statement)
        if statement == mates[-1]:
            return [Edit(source.path, mates[place - 1].span.end, span.end, "")]
        return [Edit(source.path, span.start, mates[place + 1].span.start, "")]
    if len(block_of(statement)) == 1 or not stands_alone(statement):
        return [Edit(source.path, span.start, span.end, "pass")]
    start, end = line_bounds(statement)
    cell, following = source.cell_at(start), source.line_index(end) + 1
    end = source.line_starts[following] if following < len(source.line_starts) else end
    return [Edit(source.path, start, min(end, cell.end) if cell else end, "")]


def remove_decorator(decorator: Site) -> list[Edit]:
    source, (start, end) = decorator.module.source, line_bounds(decorator)
    return [Edit(source.path, start, source.line_starts[source.line_index(end) + 1], "")]
