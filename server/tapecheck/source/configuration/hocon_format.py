"""The part of HOCON that configurations use: nested objects, lists, dotted keys and comments."""

from __future__ import annotations

import re

from tapecheck.source.configuration.documents import (
    BadConfiguration,
    Budget,
    Content,
    Node,
    Scalar,
    Unread,
)

BLANK = re.compile(r"(?:[\s,]++|(?:#|//)[^\r\n]*+)*+")
KEY = re.compile(r'(?:"([^"\r\n]*+)"|([\w.-]++))\s*+(?:[=:]|(?={))')
QUOTED = re.compile(r'"(?:[^"\\\r\n]|\\.)*+"(?=[ \t]*+(?:[,\]}#\r\n]|//|$))')
UNQUOTED = re.compile(r"(?:\$\{[^}\r\n]*+\}|(?!//)[^,\[\]{}#\r\n])++")
NUMBER = re.compile(r"[-+]?(\d{1,50}(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
WORDS: dict[str, Scalar] = {"true": True, "false": False, "null": None}


def parse_hocon(text: str) -> Node:
    parser = _Parser(text)
    root = parser.mapping("}" if parser.takes("{") else "", 0)
    return Node(root)


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.offset = 0
        self.budget = Budget()

    def takes(self, mark: str) -> bool:
        """An empty mark stands for the end of the text."""
        self._match(BLANK)
        if is_next := self.text[self.offset : self.offset + 1] == mark:
            self.offset += len(mark)
        return is_next

    def _match(self, pattern: re.Pattern[str]) -> re.Match[str]:
        if (found := pattern.match(self.text, self.offset)) is None:
            line = self.text.count("\n", 0, self.offset) + 1
            raise BadConfiguration(f"line {line} is not HOCON that tapecheck reads")
        self.offset = found.end()
        return found

    def mapping(self, closing: str, depth: int) -> dict[Scalar, Node]:
        entries: dict[Scalar, Node] = {}
        while not self.takes(closing):
            key = self._match(KEY)
            *outer, last = key[2].split(".") if key[2] else [key[1]]
            content = self._value(depth + 1 + len(outer))
            is_nested = isinstance(content, (dict, list))
            entry: dict[Scalar, Node] = {
                last: Node(content, key.start(), key.end() if is_nested else self.offset)
            }
            for name in reversed(outer):
                entry = {name: Node(entry)}
            _merge(entries, entry)
        return entries

    def _value(self, depth: int) -> Content:
        self.budget.spend(depth)
        if self.takes("{"):
            return self.mapping("}", depth)
        if self.takes("["):
            items = []
            while not self.takes("]"):
                items.append(Node(self._value(depth + 1)))
            return items
        if QUOTED.match(self.text, self.offset):
            quoted = self._match(QUOTED)[0]
            return Unread("escapes are not read") if "\\" in quoted else quoted[1:-1]
        word = self._match(UNQUOTED)[0].strip()
        if "${" in word or '"' in word:
            return Unread("substitutions are not read")
        if NUMBER.fullmatch(word):
            return int(word) if word.lstrip("+-").isdigit() else float(word)
        return WORDS.get(word.lower(), word)


def _merge(entries: dict[Scalar, Node], more: dict[Scalar, Node]) -> None:
    for key, node in more.items():
        earlier = entries[key].content if key in entries else None
        if isinstance(earlier, dict) and isinstance(node.content, dict):
            _merge(earlier, node.content)
        else:
            entries[key] = node
