"""Text to syntax. Nothing here raises or warns, whatever the text."""

from __future__ import annotations

import ast
import sys
import warnings
from collections.abc import Callable
from dataclasses import replace

from tapecheck.source import magic_calls, masking, unread_code, unread_places
from tapecheck.source.module import Module, ParseProblem, has_position
from tapecheck.source.reading import CODE_TOO_LARGE, MAX_CODE_SIZE
from tapecheck.source.text import SourceText, Span

_FAILURES = (SyntaxError, ValueError, RecursionError, MemoryError)
# Python 3.11's parser nests as deep as the recursion limit lets it. Runs raise that limit, so
# without this, whether a file parses would hang on what was checked before it.
PYTHON_FRAMES = 6000

Parser = Callable[[str], ast.Module]


def parse(source: SourceText) -> Module:
    return _parse(source, _parse_script)


def parse_edited(source: SourceText, original: Module) -> Module:
    """An edit knows nothing of escapes, so one that changes code in a string is a problem."""
    module = parse(source)
    if [span.text for span in module.quoted] == [span.text for span in original.quoted]:
        return module
    problem = ParseProblem(Span(source, 0, 0), "an edit has changed code that lies in a string")
    return replace(module, problems=(*original.problems, problem))


def _parse(source: SourceText, parse_whole: Parser) -> Module:
    tree = ast.Module(body=[], type_ignores=[])
    if len(source.text) > MAX_CODE_SIZE:
        return Module(source, tree, (ParseProblem(Span(source, 0, 0), CODE_TOO_LARGE),))
    problems = []
    sys.setrecursionlimit(max(sys.getrecursionlimit(), PYTHON_FRAMES))
    with warnings.catch_warnings(action="ignore"):
        if source.cells is None:
            try:
                tree = parse_whole(source.text)
            except _FAILURES as failure:
                problems.append(_problem(Span(source, 0, len(source.text)), failure, parse_whole))
        for cell in source.cells or ():
            span = Span(source, cell.start, cell.end)
            try:
                part = _parse_cell(span.text)
            except _FAILURES as failure:
                problems.append(_problem(span, failure, _parse_cell))
                tree.body.append(unread_places.for_broken_cell(span))
            else:
                tree.body += ast.increment_lineno(part, source.line_index(cell.start)).body
    module = Module(source, tree, tuple(problems))
    is_script = source.cells is None and parse_whole is _parse_script
    has_calls = "get_ipython" in source.text
    if is_script and (module.is_refused or not (has_calls or masking.may_hold_magics(source.text))):
        return module
    unread_places.mark_magics(module)
    if is_script and masking.comments_magics_out(source.text):
        unread_places.mark_commented_magics(module)
    if has_calls:
        module = _with_quoted_code(module)
        unread_places.mark_calls_of_magics(tree)
    return replace(module, unread=unread_places.unread_in(tree))


def _parse_script(code: str) -> ast.Module:
    try:
        return _parse_python(code)
    except SyntaxError as error:
        failures = []
        for reading in masking.readings_of_an_export(code):
            try:
                return _parse_python(reading)
            except SyntaxError as failure:
                failures.append(failure)
        # The reading that got furthest has stopped at a real mistake.
        raise max(failures, key=lambda failure: failure.lineno or 0, default=error) from None


def _parse_python(code: str) -> ast.Module:
    try:
        return ast.parse(code)
    except IndentationError:
        indent = masking.first_indent(code)
        if not indent:
            raise
        tree = ast.parse(masking.dedented(code))
        if any(statement.col_offset < len(indent) for statement in tree.body):
            raise  # not a fragment, but a script whose first line has a stray indent
        return tree


def _parse_cell(code: str) -> ast.Module:
    try:
        return ast.parse(code)
    except SyntaxError:
        try:
            return ast.parse(masking.cell_as_python(code))
        except SyntaxError:
            if masking.may_be_another_language(code):
                return ast.parse("")
            raise


def _with_quoted_code(module: Module) -> Module:
    problems, quoted = list(module.problems), []
    for block, call in magic_calls.magic_calls(module.tree):
        inner = _parse(SourceText(module.path, call.code), _parse_cell)
        literal = module.span(call.literal)
        for problem in inner.problems:
            cause = f"in line {problem.span.position.line} of this string: {problem.cause}"
            problems.append(ParseProblem(replace(literal, end=literal.start + 1), cause))
        if inner.is_refused:
            broken = unread_code.of_broken_code(call.code)
            call.statement.value = ast.copy_location(broken, call.statement.value)
        elif not inner.tree.body and isinstance(call.statement, ast.Expr):
            call.statement.value = call.literal
        elif inner.tree.body:
            quoted.append(module.span(call.statement))
            move = magic_calls.mover(call, literal.text)
            for node in ast.walk(inner.tree):
                if has_position(node):
                    move(node)
            magic_calls.put_in_place(block, call, inner.tree.body)
    return replace(module, problems=tuple(problems), quoted=tuple(quoted))


def _problem(code: Span, failure: Exception, parser: Parser) -> ParseProblem:
    source, text = code.source, code.text
    if "\0" in text:
        offset, cause = code.start + text.index("\0"), "the text holds a NUL byte"
    elif isinstance(failure, SyntaxError):
        from tapecheck.source.syntax_errors import explained  # seldom needed

        first, last = source.line_index(code.start), source.line_index(code.end)
        line = min(first + max(failure.lineno or 1, 1) - 1, last)
        column = min(max(failure.offset or 1, 1) - 1, len(source.line_text(line)))
        offset = min(source.line_starts[line] + column, code.end)
        cause = explained(failure, text, parser)
    elif isinstance(failure, UnicodeError):
        offset, cause = code.start, "the text is not valid Unicode"
    else:
        offset, cause = code.start, "the code is too deeply nested for Python's parser"
    end = offset if source.text[offset : offset + 1] in "\r\n" else offset + 1
    return ParseProblem(Span(source, offset, min(end, code.end)), cause)
