"""The recipes of a Makefile, as a shell script."""

from __future__ import annotations

import re

from tapecheck.source.launches.expansion import LONGEST_WORD
from tapecheck.source.launches.launch import UNSEEN

MAKEFILES = ("makefile", "gnumakefile")  # in lower case

_DEFINITION = re.compile(r"(?:export +)?(\w++)[ \t]*+([:?+]*+)=[ \t]*+([^#]*+).*")
_REFERENCE = re.compile(r"\$(?:[({](\w++)[)}]|[({][^(){}]*+[)}]|.)")


def commands_in_makefile(text: str) -> str:
    variables: dict[str, str] = {}

    def expanded(line: str) -> str:
        pieces, position, length = list[str](), 0, 0
        for reference in _REFERENCE.finditer(line):
            value = "$" if reference[0] == "$$" else variables.get(reference[1], UNSEEN)
            pieces += line[position : reference.start()], value
            position = reference.end()
            if (length := length + len(value)) > LONGEST_WORD:
                return UNSEEN
        return "".join(pieces) + line[position:]

    lines = text.replace("\\\n", " ").split("\n")
    for definition in filter(None, map(_DEFINITION.fullmatch, lines)):
        name, operator, value = definition.groups()
        value = expanded(f"$({name}) {value}" if operator == "+" else value).strip()
        if operator != "?" or name not in variables:
            variables[name] = value
    recipes = (expanded(line.lstrip("\t @+-")) for line in lines if line.startswith("\t"))
    script = ""
    for recipe in recipes:
        if len(script) <= len(text) + LONGEST_WORD:
            script += f"({recipe}\n)\n"  # each has a shell of its own
    return script
