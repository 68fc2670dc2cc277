"""What a shell knows at one point of a script."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path

from tapecheck.source.launches.expansion import Variables
from tapecheck.source.launches.launch import UNSEEN
from tapecheck.source.launches.shell_syntax import Command


@dataclass
class State:
    folders: tuple[Path, ...]  # each may be the working directory, the likeliest first
    variables: Variables = field(default_factory=Variables)
    exported: set[str] = field(default_factory=set)
    functions: dict[str, Command] = field(default_factory=dict)
    has_ended: bool = False

    def copy(self) -> State:
        variables = replace(self.variables, values=dict(self.variables.values))
        return State(self.folders, variables, set(self.exported), dict(self.functions))

    def join(self, arms: list[State]) -> None:
        """Go on after one of them was taken."""
        self.has_ended = all(arm.has_ended for arm in arms)
        going = [arm for arm in arms if arm.has_ended == self.has_ended]
        for name in {name for arm in going for name in arm.variables.values}:
            first, *others = {arm.variables.values.get(name, ()) for arm in going}
            self.variables.values[name] = (UNSEEN,) if others else first
        self.folders = tuple(dict.fromkeys(f for arm in going for f in arm.folders))
        for arm in going:
            self.exported |= arm.exported
            self.functions |= arm.functions
