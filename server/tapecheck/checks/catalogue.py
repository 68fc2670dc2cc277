"""The rules: a module each in `rules/`, with a page of the same name."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from importlib.resources import files
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tapecheck.autograd.facts import Fact
    from tapecheck.checks.rule import Rule

_PAGES = files("tapecheck_rules")
RULES = tuple(
    sorted(file.name.removesuffix(".md") for file in _PAGES.iterdir() if file.name.endswith(".md"))
)


def page(rule: str) -> str:
    """The rule's page, as Markdown."""
    return _PAGES.joinpath(f"{rule}.md").read_text(encoding="utf-8")


@cache
def all_rules() -> dict[type[Fact], Rule[Any]]:
    """By the facts that they take. A clean project never loads them.

    A module has a `RULE` and, if other kinds of fact go by the same name, `VARIANTS`.
    """
    modules = (import_module(f"tapecheck.checks.rules.{name.replace('-', '_')}") for name in RULES)
    rules = (rule for each in modules for rule in (each.RULE, *vars(each).get("VARIANTS", ())))
    of_transforms = import_module("tapecheck.checks.transform_refusals").RULES
    return {rule.takes: rule for rule in (*rules, *of_transforms)}


def rule_for(fact: Fact) -> Rule[Any]:
    return all_rules()[type(fact)]
