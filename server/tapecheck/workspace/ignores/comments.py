"""The comments that are judged, and how a part of one is taken out."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

from tapecheck.source.lexing import LineEnd
from tapecheck.source.masking import cell_as_python, may_be_another_language
from tapecheck.source.module import Module, per_module
from tapecheck.source.text import LINE_END, Cell, Edit, SourceText, Span
from tapecheck.workspace.suppression import Directive, commented_lines, names_in

# Wide enough for a slip in our own name.
MENTION = re.compile(r"#[ \t]*+tap", re.IGNORECASE)
_NEXT_COMMENT = re.compile(r"#(?!\d)")  # `#12` is part of a reason


class Comment(NamedTuple):
    source: SourceText
    line: LineEnd

    @property
    def line_start(self) -> int:
        return self.source.line_starts[self.source.line_index(self.line.offset)]

    @property
    def stands_alone(self) -> bool:
        return not self.source.text[self.line_start : self.line.comment_start].strip()

    def span(self, start: int, end: int) -> Span:
        return Span(self.source, start, end)

    def without(self, directive: Directive, names: Collection[str]) -> Edit:
        """If no other name is left, the directive goes, with its reason."""
        if kept := [name for name in names_in(directive) if name not in names]:
            return Edit(self.source.path, *directive.span("rules"), ", ".join(kept))
        text, start, end = self.source.text, directive.start(), self.line.offset
        if following := _NEXT_COMMENT.search(text, directive.end(), end):
            return Edit(self.source.path, start, following.start(), "")
        start = self.line_start + len(text[self.line_start : start].rstrip())
        cell = self.source.cell_at(start)
        newline = LINE_END.match(text, end, cell.end if cell else len(text))
        is_emptied = start == self.line_start
        return Edit(self.source.path, start, newline.end() if newline and is_emptied else end, "")


@per_module
def judged_comments(module: Module) -> list[Comment]:
    """Not those of code that is commented out, nor of a cell that is not run as Python."""
    source = module.source
    lines = (
        line
        for line in commented_lines(source)
        if MENTION.search(source.text, line.comment_start, line.offset)
    )
    comments = [
        comment
        for comment in (Comment(source, line) for line in lines)
        if not comment.stands_alone or MENTION.match(source.text, comment.line.comment_start)
    ]
    cells = {source.cell_at(comment.line.offset) for comment in comments}
    foreign = {cell for cell in cells if cell and _is_foreign(cell, source)}
    return [comment for comment in comments if source.cell_at(comment.line.offset) not in foreign]


def _is_foreign(cell: Cell, source: SourceText) -> bool:
    code = source.text[cell.start : cell.end]
    return may_be_another_language(code) or not MENTION.search(cell_as_python(code))
