"""`invalid-ignore`: a comment that is meant to suppress, but is not written so that it can."""

from __future__ import annotations

import re
from collections.abc import Collection
from difflib import get_close_matches

from tapecheck.checks.catalogue import INVALID_IGNORE, RULES
from tapecheck.checks.findings import Finding, Fix, Place, Severity
from tapecheck.source.text import Edit, Span
from tapecheck.workspace.ignores.comments import Comment
from tapecheck.workspace.suppression import DIRECTIVE, RULE_NAME, Directive, directives_on, names_in

LONGEST_NAME = 40
_A_SLIP = 0.8  # how like a word its misspelling is
_A_LIKE_NAME = 0.6  # in a list, where the word is sure to be meant for a rule
_ATTEMPT = re.compile(
    r"#[ \t]*+(?P<tool>tap[\w-]{3,8}+)[ \t]*+(?P<colon>[:;]?+)[ \t]*+"
    r"(?P<verb>[a-z_-]{2,20}+(?:[ ]file\b)?+)[ \t]*+"
    r"(?:(?P<opens>[\[(=:])[ \t]*+(?P<listed>[^\[\]()#]{0,400}+)[\])]?+|(?P<word>[\w-]{1,40}+))?+",
    re.IGNORECASE,
)
# Other tools' words for it.
_SYNONYMS = frozenset({"disable", "disable-line", "ignore-line", "noqa", "skip", "suppress"})


def misspelling(comment: Comment) -> Finding | None:
    """The first in this comment."""
    source, line = comment
    for directive in directives_on(source, line):
        if finding := _in_the_list(comment, directive):
            return finding
    for attempt in _ATTEMPT.finditer(source.text, line.comment_start, line.offset):
        if not DIRECTIVE.match(source.text, attempt.start(), line.offset):
            if finding := _in_the_form(comment, attempt):
                return finding
    return None


def _in_the_list(comment: Comment, directive: Directive) -> Finding | None:
    if directive["rules"] is None:
        return None
    names = list(RULE_NAME.finditer(comment.source.text, *directive.span("rules")))
    if not names:
        removal = Fix("Remove the comment", (comment.without(directive, ()),), safe=False)
        message = "this comment suppresses nothing: its list names no rule"
        return _finding(comment.span(*directive.span()), message, "names no rule", removal)
    if (name := next((name for name in names if name[0] not in RULES), None)) is None:
        return None
    span, shown = comment.span(*name.span()), name[0][:LONGEST_NAME]
    message = f"`{shown}` is no rule, so nothing is suppressed by it"
    meant = _meant(name[0], RULES, cutoff=_A_LIKE_NAME)
    if meant and meant not in names_in(directive):
        message, fix = f"{message}; did you mean `{meant}`?", _writing(meant, span)
    else:
        fix = Fix(f"Remove `{shown}`", (comment.without(directive, [name[0]]),), safe=False)
    return _finding(span, message, "unknown rule", fix)


def _in_the_form(comment: Comment, attempt: re.Match[str]) -> Finding | None:
    verb = attempt["verb"].lower()
    meant = "ignore" if verb in _SYNONYMS else _meant(verb, ("ignore", "ignore-file"))
    if not meant or not _meant(attempt["tool"], ("tapecheck",)):
        return None
    words = RULE_NAME.findall(attempt["listed"] or attempt["word"] or "")
    rules = [_meant(word, RULES) for word in words]
    names_rules = bool(rules) and all(rules)
    is_bare = not attempt["opens"] and not words
    is_exact = attempt["colon"] and verb == meant
    if not (names_rules or attempt["opens"] == "[" or is_exact or (is_bare and attempt["colon"])):
        return None  # prose, such as "tapecheck ignores this"
    span = comment.span(attempt.start(), attempt.start() + len(attempt[0].rstrip()))
    message = "this comment suppresses nothing: write it as "
    if not (names_rules or is_bare):
        return _finding(span, f"{message}`# tapecheck: {meant}[rule]`", "not understood", None)
    right = f"# tapecheck: {meant}" + (f"[{', '.join(filter(None, rules))}]" if rules else "")
    return _finding(span, f"{message}`{right}`", "not understood", _writing(right, span))


def _meant(word: str, known: Collection[str], cutoff: float = _A_SLIP) -> str | None:
    word = word[:LONGEST_NAME].lower().replace("_", "-")
    return next(iter(get_close_matches(word, known, n=1, cutoff=cutoff)), None)


def _writing(text: str, span: Span) -> Fix:
    """It may silence a finding, which is the user's to decide."""
    return Fix(f"Write `{text}`", (Edit(span.path, span.start, span.end, text),), safe=False)


def _finding(span: Span, message: str, label: str, fix: Fix | None) -> Finding:
    advice = "Name the rules in square brackets, and give any reason after them"
    return Finding(INVALID_IGNORE, Severity.INFO, message, Place(span, label), (), advice, fix)
