"""`tapecheck explain`: a rule's page, by the rule's name or by PyTorch's message."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from typing import NoReturn

from tapecheck.checks.catalogue import RULES, page
from tapecheck.cli.terminal import printable, write_markdown
from tapecheck.workspace.settings import unknown_name
from tapecheck.workspace.why.symptoms import WORDINGS, rules_in, squeezed, symptom_of

_MOST_WORDS_OF_A_NAME = max(len(rule.split("-")) for rule in RULES)
_ERROR_NAME = re.compile(r"^\w+Error:")
_QUOTATION = re.compile(r"^> (.*)", re.MULTILINE)


def explain(asked: str, refuse: Callable[[str], NoReturn]) -> int:
    rules = [asked] if asked in RULES else _rules_that_predict(asked)
    if len(rules) > 1:
        refuse(f"that is part of several rules' messages: {', '.join(rules)}")
    if not rules and len(asked.split()) > _MOST_WORDS_OF_A_NAME:
        refuse("no rule predicts that message; `tapecheck why LOG` reads a whole traceback")
    if not rules:
        refuse(printable(unknown_name("rule", asked, RULES)))
    write_markdown(page(rules[0]), sys.stdout)
    return 0


def _rules_that_predict(message: str) -> list[str]:
    if rules := rules_in(message):
        return [rules[0]]
    if symptom := symptom_of(message):
        return list(symptom.rules)
    part = squeezed(_ERROR_NAME.sub("", message.strip())).strip('."\u2026').lower()
    return [rule for rule in WORDINGS if part and part in _messages_of(rule)]


def _messages_of(rule: str) -> str:
    return squeezed(" ".join([*_QUOTATION.findall(page(rule)), *WORDINGS[rule]])).lower()
