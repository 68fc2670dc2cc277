"""YAML. PyYAML only composes the nodes, so that no tag constructs an object."""

from __future__ import annotations

import re
from typing import Any

import yaml

from tapecheck.source.configuration.documents import (
    MOST_LEVELS,
    TOO_DEEP,
    BadConfiguration,
    Budget,
    Content,
    Format,
    Node,
    Scalar,
    Unread,
)

CORE = "tag:yaml.org,2002:"
LONGEST_NUMBER = 100  # `1:1:1:...` takes quadratic time
LONGEST_PROBLEM = 80  # PyYAML may quote an anchor or a tag
EXPONENTIAL = re.compile(r"[-+]?[0-9][0-9_]*(\.[0-9_]*)?[eE][-+]?[0-9]+")
SEXAGESIMAL = re.compile(r"[-+]?[0-9_]+(:[0-9]+)+(\.[0-9_]*)?")


class _Composer(yaml.SafeLoader):
    def __init__(self, text: str, dialect: Format) -> None:
        super().__init__(text)
        self.dialect = dialect
        self.depth = 0
        self.budget = Budget()

    def fetch_flow_collection_start(self, TokenClass: type) -> None:
        """The scanner runs ahead of the nodes, and takes quadratic time in open brackets."""
        if self.flow_level > MOST_LEVELS:
            raise BadConfiguration(TOO_DEEP)
        super().fetch_flow_collection_start(TokenClass)

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        self.budget.spend(self.depth)
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def resolve(self, kind: type, value: str, implicit: Any) -> str:
        tag: str = super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]
        if self.dialect is Format.YAML or kind is not yaml.ScalarNode or not implicit[0]:
            return tag
        if EXPONENTIAL.fullmatch(value):
            return f"{CORE}float"
        if self.dialect is Format.OMEGACONF:
            return f"{CORE}str" if tag == f"{CORE}timestamp" else tag
        is_a_word = tag == f"{CORE}bool" and value.lower() not in ("true", "false")
        return f"{CORE}str" if is_a_word or SEXAGESIMAL.fullmatch(value) else tag


def parse_yaml(text: str, dialect: Format) -> Node:
    try:
        composer = _Composer(text, dialect)
        root = composer.get_single_node()
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}" if error.problem_mark else "it"
        problem = "a tab" if r"'\t'" in str(error.problem) else str(error.problem)[:LONGEST_PROBLEM]
        raise BadConfiguration(f"{line} is not valid YAML ({problem})") from None
    except (yaml.YAMLError, ValueError, OverflowError):
        raise BadConfiguration("it holds a character that YAML does not allow") from None
    return Node(None) if root is None else Node(_Expansion(composer).content(root, 0))


class _Expansion:
    """Copies what an alias names, within a budget."""

    def __init__(self, composer: _Composer) -> None:
        self.composer = composer
        self.budget = Budget()

    def content(self, node: yaml.Node, depth: int) -> Content:
        self.budget.spend(depth)
        kind = node.tag.removeprefix(CORE)
        if isinstance(node, yaml.MappingNode) and kind == "map":
            return self._mapping(node, depth)
        if isinstance(node, yaml.SequenceNode) and kind in ("seq", "python/tuple"):
            items = [Node(self.content(item, depth + 1)) for item in node.value]
            return items if kind == "seq" else tuple(items)
        if isinstance(node, yaml.ScalarNode) and kind in ("str", "null", "bool", "int", "float"):
            return self._scalar(node, kind)
        return Unread(f"the tag on line {node.start_mark.line + 1} is not constructed")

    def _scalar(self, node: yaml.ScalarNode, kind: str) -> Content:
        if kind != "str" and len(node.value) > LONGEST_NUMBER:
            return Unread(f"the number on line {node.start_mark.line + 1} is too long")
        try:
            scalar: Scalar = yaml.SafeLoader.yaml_constructors[node.tag](self.composer, node)
        except (ValueError, LookupError):
            line = node.start_mark.line + 1
            raise BadConfiguration(f"line {line} is not a valid {kind}") from None
        return scalar

    def _mapping(self, node: yaml.MappingNode, depth: int) -> dict[Scalar, Node]:
        merged: dict[Scalar, Node] = {}
        own: dict[Scalar, Node] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if key.tag == f"{CORE}merge":
                bases = value.value if isinstance(value, yaml.SequenceNode) else [value]
                for base in reversed(bases):
                    if not isinstance(content := self.content(base, depth + 1), dict):
                        raise BadConfiguration(f"line {line} merges what is not a mapping")
                    merged |= content
            elif isinstance(name := self.content(key, depth + 1), (list, tuple, dict)):
                raise BadConfiguration(f"line {line} has a key that is not a plain value")
            else:
                is_beside = isinstance(value, yaml.ScalarNode) and value.end_mark.line == line - 1
                end = max(key.end_mark.index, value.end_mark.index if is_beside else 0)
                own[name] = Node(self.content(value, depth + 1), key.start_mark.index, end)
        return merged | own
