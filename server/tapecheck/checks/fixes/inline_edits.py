"""Small edits within a statement, which keep its layout and its comments."""

from __future__ import annotations

import ast
import re

from tapecheck.checks.fixes.statement_edits import block_of, indentation, insert_before
from tapecheck.source.module import Module, Site
from tapecheck.source.text import Edit

ATOMS = (ast.Name, ast.Attribute, ast.Subscript, ast.Call)
STORABLE = (ast.Name, ast.Attribute, ast.Subscript)


def replace(site: Site, text: str) -> Edit:
    span = site.span
    return Edit(span.path, span.start, span.end, text)


def operand_text(site: Site) -> str:
    return site.text if isinstance(site.node, (*ATOMS, ast.Constant)) else f"({site.text})"


def is_repeatable(target: Site) -> bool:
    """Whether it can be assigned to, and names the same place when it is written twice."""
    has_effects = any(isinstance(n, (ast.Call, ast.NamedExpr)) for n in ast.walk(target.node))
    return isinstance(target.node, STORABLE) and not has_effects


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


def text_after(site: Site, edits: list[Edit]) -> str:
    """Its text with these edits, which lie within it."""
    text, start = site.text, site.span.start
    for edit in sorted(edits, key=lambda edit: edit.start, reverse=True):
        text = text[: edit.start - start] + edit.new_text + text[edit.end - start :]
    return text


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


def is_conditional(site: Site, beside: Site) -> bool:
    """Whether its statement chooses between values, or may be skipped on a way to `beside`."""
    if any(isinstance(node, (ast.IfExp, ast.BoolOp)) for node in ast.walk(site.statement.node)):
        return True
    branches = (s for s in site.ancestors() if isinstance(s.node, (ast.If, ast.Try, ast.Match)))
    return any(not branch.holds(beside) for branch in branches)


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
