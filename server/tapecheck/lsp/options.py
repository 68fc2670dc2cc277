"""What the editor may set. The rules' settings come from the project's own files."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path

from tapecheck.lsp.uris import path_of

KEYS = (
    "environment",
    "folderEnvironments",
    "launches",
    "workspaceProblems",
    "inlayHints",
    "codeLens",
    "showsGraphs",
    "showsStatus",
)


class InlayHints(StrEnum):
    OFF = "off"
    QUIET = "quiet"
    ALL = "all"


@dataclass(frozen=True)
class Options:
    environment: Path | None = None
    folder_environments: Mapping[Path, Path] = field(default_factory=dict)
    launches: Mapping[Path, str] = field(default_factory=dict)  # the chosen ones, by script
    workspace_problems: bool = False
    inlay_hints: InlayHints = InlayHints.QUIET
    code_lens: bool = True
    shows_graphs: bool = False
    shows_status: bool = False

    def updated(self, settings: object) -> Options:
        """With the keys that `settings` has. ValueError names a key that is wrong."""
        if not settings:  # Lua cannot tell an empty table from an empty list
            return self
        if not isinstance(settings, dict):
            raise ValueError("the settings must be an object")
        options = self
        for key, value in settings.items():
            match key, value:
                case "environment", str() | None:
                    options = replace(options, environment=_environment(value) if value else None)
                case "folderEnvironments", dict() if all(type(v) is str for v in value.values()):
                    folders = {f: _environment(v) for u, v in value.items() if (f := path_of(u))}
                    options = replace(options, folder_environments=folders)
                case "launches", []:
                    options = replace(options, launches={})
                case "launches", dict() if all(type(v) is str for v in value.values()):
                    scripts = {s: v.strip() for u, v in value.items() if (s := path_of(u))}
                    options = replace(options, launches=scripts)
                case "workspaceProblems", bool():
                    options = replace(options, workspace_problems=value)
                case "inlayHints", "off" | "quiet" | "all":
                    options = replace(options, inlay_hints=InlayHints(value))
                case "showsGraphs", bool():
                    options = replace(options, shows_graphs=value)
                case "showsStatus", bool():
                    options = replace(options, shows_status=value)
                case "codeLens", bool():
                    options = replace(options, code_lens=value)
                case _ if key in KEYS:
                    raise ValueError(f"{value!r} is not a value for the setting {key}")
        return options

    def environment_of(self, path: Path) -> Path | None:
        folders = self.folder_environments
        return next((folders[f] for f in path.parents if f in folders), self.environment)


def _environment(text: str) -> Path:
    return Path(text).expanduser().absolute()
