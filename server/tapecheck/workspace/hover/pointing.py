"""Which piece of syntax a hover is about."""

from __future__ import annotations

import ast
import re

from tapecheck.incremental.fingerprints import move
from tapecheck.source.definitions import FUNCTIONS
from tapecheck.source.module import Module, Site
from tapecheck.source.text import Span

WORD = re.compile(r"\w+")


def name_at(module: Module, offset: int) -> Site | None:
    """A variable, an attribute by its last part, or a function's definition by its name."""
    source = module.source
    start = source.line_starts[source.line_index(offset)]
    word = next((w for w in WORD.finditer(source.text, start) if offset <= w.end()), None)
    if word is None or offset < word.start():
        return None
    for node in Site(module, module.tree).nodes_mentioning(word[0]):
        site = Site(module, node)
        match node:
            case ast.Name(name) | ast.Attribute(_, name) if name == word[0]:
                if site.span.end == word.end():
                    return site
            case _ if isinstance(node, FUNCTIONS) and node.name == word[0]:
                if move(site, module).end == word.end():
                    return site
    return None


def call_of(name: Site) -> Site | None:
    parent = name.parent
    return parent if isinstance(parent.node, ast.Call) and parent.node.func is name.node else None


def backward_place(name: Site) -> Span | None:
    """Where a backward would be told, if this name were that of its call or of its hook."""
    if isinstance(name.node, FUNCTIONS):
        return move(name, name.module)
    return call.span if (call := call_of(name)) else None
