"""The rules: a page each and, but for those about comments, a module in `rules/`."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from tapecheck.source.rules_folder import RULES_FOLDER

if TYPE_CHECKING:
    from tapecheck.autograd.facts import Fact
    from tapecheck.checks.rule import Rule

RULES = tuple(sorted(file.stem for file in RULES_FOLDER.iterdir() if file.suffix == ".md"))
INVALID_IGNORE, UNUSED_IGNORE = RULES_ABOUT_COMMENTS = ("invalid-ignore", "unused-ignore")


def page(rule: str) -> str:
    """The rule's page, as Markdown."""
    return (RULES_FOLDER / f"{rule}.md").read_text(encoding="utf-8")


@cache
def all_rules() -> dict[type[Fact], Rule[Any]]:
    """By the facts that they take. A clean project never loads them.

    A module has a `RULE` and, if other kinds of fact go by the same name, `VARIANTS`.
    """
    names = (name.replace("-", "_") for name in RULES if name not in RULES_ABOUT_COMMENTS)
    modules = (import_module(f"tapecheck.checks.rules.{name}") for name in names)
    rules = (rule for each in modules for rule in (each.RULE, *vars(each).get("VARIANTS", ())))
    of_transforms = import_module("tapecheck.checks.transform_refusals").RULES
    return {rule.takes: rule for rule in (*rules, *of_transforms)}


def rule_for(fact: Fact) -> Rule[Any]:
    return all_rules()[type(fact)]
