"""Small text edits that keep the file's indentation, line ends and comments."""

from __future__ import annotations

import ast
import re

from tapecheck.source.module import Module, Site
from tapecheck.source.text import Edit

ATOMS = (ast.Name, ast.Attribute, ast.Subscript, ast.Call)
STORABLE = (ast.Name, ast.Attribute, ast.Subscript)


def replace(site: Site, text: str) -> Edit:
    span = site.span
    return Edit(span.path, span.start, span.end, text)


def operand_text(site: Site) -> str:
    return site.text if isinstance(site.node, (*ATOMS, ast.Constant)) else f"({site.text})"


def suffixed(site: Site, suffix: str) -> list[Edit]:
    """Apply a method to an expression."""
    span = site.span
    if isinstance(site.node, ATOMS):
        return [Edit(span.path, span.end, span.end, suffix)]
    if isinstance(site.parent.node, ast.Attribute):  # so it has its parentheses
        dot = site.parent.span.start + site.parent.text.rindex(".")
        return [Edit(span.path, dot, dot, suffix)]
    return [replace(site, f"({site.text}){suffix}")]


def assigned_to(target: Site, expression: Site) -> Edit:
    """Make an assignment of the statement that is this expression."""
    start = expression.statement.span.start
    return Edit(expression.module.path, start, start, f"{target.text} = ")


def line_bounds(statement: Site) -> tuple[int, int]:
    """From the start of its first line to the end of its last, without the line end."""
    span, source = statement.span, statement.module.source
    last = source.line_index(span.end)
    start = source.line_starts[source.line_index(span.start)]
    return start, source.line_starts[last] + len(source.line_text(last))


def indentation(statement: Site) -> str:
    return statement.module.source.text[line_bounds(statement)[0] : statement.span.start]


def is_simple(statement: Site) -> bool:
    return not hasattr(statement.node, "body")


def stands_alone(statement: Site) -> bool:
    """Whether no other statement shares its lines."""
    rest = statement.module.source.text[statement.span.end : line_bounds(statement)[1]].strip()
    return not indentation(statement).strip() and (not rest or rest.startswith("#"))


def _block(statement: Site, lines: list[str]) -> str:
    newline, indent = statement.module.source.newline, indentation(statement)
    return newline.join(indent + line if line else line for line in lines)


def insert_before(statement: Site, lines: list[str]) -> list[Edit]:
    if not stands_alone(statement) or _is_elif(statement):
        return []
    start = line_bounds(statement)[0]
    text = _block(statement, lines) + statement.module.source.newline
    return [Edit(statement.module.path, start, start, text)]


def _is_elif(statement: Site) -> bool:
    return isinstance(statement.node, ast.If) and statement.text.startswith("elif")


def insert_after(statement: Site, lines: list[str]) -> list[Edit]:
    if not stands_alone(statement):
        return []
    end = line_bounds(statement)[1]
    text = statement.module.source.newline + _block(statement, lines)
    return [Edit(statement.module.path, end, end, text)]


def lines_of(statement: Site) -> list[str]:
    """Its lines with their comments, without its indentation."""
    start, end = line_bounds(statement)
    indent, text = indentation(statement), statement.module.source.text[start:end]
    return [line.removeprefix(indent) for line in re.split(r"\r\n|\r|\n", text)]


def block_of(statement: Site) -> list[Site]:
    """The statements of its block, itself among them."""
    for _, value in ast.iter_fields(statement.parent.node):
        if isinstance(value, list) and statement.node in value:
            return [statement.at(node) for node in value]
    return [statement]


def remove(statement: Site) -> list[Edit]:
    if len(block_of(statement)) == 1 or not stands_alone(statement):
        return [replace(statement, "pass")]
    source, (start, end) = statement.module.source, line_bounds(statement)
    cell, following = source.cell_at(start), source.line_index(end) + 1
    end = source.line_starts[following] if following < len(source.line_starts) else end
    return [Edit(source.path, start, min(end, cell.end) if cell else end, "")]


def remove_decorator(decorator: Site) -> list[Edit]:
    source, (start, end) = decorator.module.source, line_bounds(decorator)
    return [Edit(source.path, start, source.line_starts[source.line_index(end) + 1], "")]


def wrap(statement: Site, header: str) -> list[Edit]:
    if not stands_alone(statement):
        return []
    unit = "\t" if re.search(r"^\t", statement.module.source.text, re.MULTILINE) else "    "
    if (outer := statement.parent).node is not statement.module.tree and stands_alone(statement):
        unit = indentation(statement).removeprefix(_leading_space(outer)) or unit
    lines = [header, *(unit + line for line in lines_of(statement))]
    return [Edit(statement.module.path, *line_bounds(statement), _block(statement, lines))]


def _leading_space(site: Site) -> str:
    text = indentation(site)
    return text[: len(text) - len(text.lstrip())]


def keyword(call: Site, name: str) -> Site | None:
    keywords = call.node.keywords if isinstance(call.node, ast.Call) else []
    return next((call.at(argument) for argument in keywords if argument.arg == name), None)


def keyword_value(call: Site, name: str) -> Site | None:
    keywords = call.node.keywords if isinstance(call.node, ast.Call) else []
    return next((call.at(argument.value) for argument in keywords if argument.arg == name), None)


def set_keyword(call: Site, name: str, value: str) -> list[Edit]:
    if not isinstance(call.node, ast.Call):
        return []
    if (existing := keyword_value(call, name)) is not None:
        return [replace(existing, value)]
    span, source, added = call.span, call.module.source, f"{name}={value}"
    arguments = [call.at(argument) for argument in (*call.node.args, *call.node.keywords)]
    last = max(arguments, key=lambda argument: argument.span.end, default=None)
    if last is not None and last.span.end == span.end:
        return []  # a generator expression, which shares the call's parentheses
    start = (last or call.at(call.node.func)).span.end
    tail = source.text[start : span.end - 1]
    code = re.sub(r"#[^\r\n]*", lambda comment: " " * len(comment[0]), tail).rstrip()
    end = start + len(code)
    if last is not None and code.endswith(",") and "\n" in tail and not indentation(last).strip():
        end = start + len(tail.rstrip())
        return [Edit(span.path, end, end, f"{source.newline}{indentation(last)}{added},")]
    separator = "" if last is None else " " if code.endswith(",") else ", "
    return [Edit(span.path, end, end, separator + added)]


def drop_keyword(call: Site, name: str) -> list[Edit]:
    if (found := keyword(call, name)) is None:
        return []
    span, text = found.span, call.module.source.text
    if after := re.compile(r"[ \t]*,[ \t]*").match(text, span.end):
        return [Edit(span.path, span.start, after.end(), "")]
    before = re.search(r",\s*$", text[call.span.start : span.start])
    start = call.span.start + before.start() if before else span.start
    return [Edit(span.path, start, span.end, "")]


def torch_member(module: Module, name: str) -> tuple[str, list[Edit]]:
    """How this file spells `torch.<name>`, and the import that it may need for that."""
    first = None
    for node in module.tree.body:
        if isinstance(node, ast.Import):
            for alias in node.names:
                if alias.name == "torch" or (alias.name.startswith("torch.") and not alias.asname):
                    return f"{alias.asname or 'torch'}.{name}", []
        elif isinstance(node, ast.ImportFrom) and node.module == "torch":
            for alias in node.names:
                if alias.name == name:
                    return alias.asname or name, []
        if isinstance(node, (ast.Import, ast.ImportFrom)) and "__future__" not in ast.unparse(node):
            first = first or Site(module, node)
    return f"torch.{name}", insert_before(first, ["import torch"]) if first else []


def names_read(site: Site) -> set[str]:
    return _names(site, ast.Load)


def names_bound(site: Site) -> set[str]:
    return _names(site, ast.Store)


def _names(site: Site, context: type[ast.expr_context]) -> set[str]:
    return {
        ast.unparse(node)
        for node in ast.walk(site.node)
        if isinstance(node, (ast.Name, ast.Attribute)) and isinstance(node.ctx, context)
    }


def method_called(statement: Site) -> str:
    match statement.node:
        case ast.Expr(ast.Call(ast.Attribute(attr=name))):
            return name
    return ""


def end_of_update(statement: Site) -> Site:
    """The last of the optimizer calls that directly follow a backward."""
    block = block_of(statement)
    for following in block[block.index(statement) + 1 :]:
        if not method_called(following).startswith(("step", "zero_grad", "clip_grad", "update")):
            break
        statement = following
    return statement
