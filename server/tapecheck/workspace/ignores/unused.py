"""`unused-ignore`: a comment that no finding needs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tapecheck.checks.catalogue import RULES, RULES_ABOUT_COMMENTS, UNUSED_IGNORE
from tapecheck.checks.findings import Finding, Fix, Place, Severity
from tapecheck.workspace.ignores.comments import Comment
from tapecheck.workspace.suppression import Directive, directives_on, names_in

EVERY_RULE = ""


class Claim(NamedTuple):
    """That a directive is needed for this rule."""

    comment: Comment
    directive: Directive
    rule: str

    @property
    def is_misplaced(self) -> bool:
        """Such as one on the line above the code that it is meant for."""
        comment = self.comment
        return not self.directive["file"] and comment.line.is_logical and comment.stands_alone

    @property
    def identity(self) -> tuple[str, str]:
        """In terms that survive an edit of other lines."""
        source, line = self.comment
        return self.rule, source.line_text(source.line_index(line.offset))


def claims_of(comment: Comment) -> Iterator[Claim]:
    """Of its first directive. A misspelt name is another rule's matter."""
    if directive := next(directives_on(*comment), None):
        names = [EVERY_RULE] if directive["rules"] is None else names_in(directive)
        for name in dict.fromkeys(names):
            if name in (EVERY_RULE, *RULES) and name not in RULES_ABOUT_COMMENTS:
                yield Claim(comment, directive, name)


def unused(claims: list[Claim]) -> Finding:
    """For the idle claims of one directive."""
    comment, directive, _ = first = claims[0]
    names = [claim.rule for claim in claims]
    listed = " or ".join(f"`{name}`" for name in names if name != EVERY_RULE)
    edit = comment.without(directive, names)
    if first.is_misplaced:
        message = "this comment suppresses nothing: it covers only its own line, which has no code"
    else:
        where = "in this file" if directive["file"] else "on this line"
        finding = f"{listed} finding" if listed else "finding"
        message = f"no run that was checked has any {finding} to suppress {where}"
    title = (
        "Remove the comment" if not edit.new_text else f"Remove {listed.replace(' or ', ' and ')}"
    )
    # Another launch, release of torch or environment may need it.
    fix = Fix(title, (edit,), safe=False)
    culprit = Place(comment.span(*directive.span()), "not needed")
    return Finding(UNUSED_IGNORE, Severity.INFO, message, culprit, (), title, fix)
