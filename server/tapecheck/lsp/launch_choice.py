"""The launches that a user can choose from, and whether a typed one would do."""

from __future__ import annotations

import os
from pathlib import Path

from tapecheck.lsp.worker import Context
from tapecheck.source.launches.given import BadLaunch
from tapecheck.workspace.exploring.launches import one_line
from tapecheck.workspace.report import Note, NoteKind
from tapecheck.workspace.settings import BadSettings


def offered_launches(context: Context, script: Path) -> list[dict[str, str | None]]:
    try:
        launches = context.workspace_of(script).offered_launches(script)
    except BadSettings:
        return []  # the script has a note that says so
    root = next((root for root in context.snapshot.roots if root in script.parents), script.parent)
    return [
        {
            "command": one_line(launch),
            "foundIn": os.path.relpath(launch.found_in, root) if launch.found_in else None,
        }
        for launch in launches
    ]


def refusal_of(context: Context, script: Path, command: str) -> str | None:
    """Why the script cannot be checked as this command starts it."""
    workspace = context.workspace_of(script)
    try:
        for launch in workspace.launches_named(script, command):
            workspace.require_accepted(launch)
    except (BadLaunch, BadSettings) as refusal:
        return str(refusal)
    return None


def notes_on_choice(context: Context, script: Path) -> list[Note]:
    """A choice is remembered, and may outlive the file that its command names."""
    if command := context.snapshot.options.launches.get(script):
        try:
            context.workspace_of(script).launches_named(script, command)
        except BadLaunch as refusal:
            return [Note(NoteKind.LAUNCH, script, f"the chosen launch is not used: {refusal}")]
        except BadSettings:
            pass  # the check itself says so
    return []
