"""How a finding names the launch that shows it."""

from __future__ import annotations

import os
from collections.abc import Iterator

from tapecheck.checks.findings import Place
from tapecheck.incremental.programs import Programs
from tapecheck.source.launches.launch import Launch
from tapecheck.source.launches.places import first_line_of
from tapecheck.source.reading import Unreadable
from tapecheck.source.text import Span
from tapecheck.workspace.exploring.launches import one_line

LONGEST_COMMAND = 120


def words_for(launch: Launch | None, programs: Programs) -> str:
    if launch is None or not launch.command:
        return ""
    command = one_line(launch)
    if len(command) > LONGEST_COMMAND:
        command = f"{command[: LONGEST_COMMAND - 3]}..."
    if launch.found_in is None:
        return f"when launched with `{command}`"
    file = os.path.relpath(launch.found_in, programs.resolver.project_of(launch.script))
    return f"when launched with `{command}`, as in `{file.replace(os.sep, '/')}`"


def places_of(launch: Launch | None, programs: Programs) -> Iterator[Place]:
    if launch is None or launch.found_in is None:
        return
    try:
        source = programs.source(launch.found_in)
    except Unreadable:
        return
    if (line := first_line_of(launch, source.text)) is not None:
        yield Place(Span(source, *line), "this launch shows it")
