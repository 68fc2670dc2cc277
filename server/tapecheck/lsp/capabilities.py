"""What the client can do, and what the server offers it in return."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from functools import reduce
from typing import Any

from lsprotocol import types

from tapecheck.lsp.positions import Encoding

FIX_ALL = "source.fixAll.tapecheck"
STATUS_NOTIFICATION = "tapecheck/status"


class Command(StrEnum):
    GRAPH = "tapecheck.graph"
    GO_TO_GAP = "tapecheck.goToGap"
    SHOW_RULE = "tapecheck.showRule"
    WHY = "tapecheck.why"
    FORGET_TRACEBACK = "tapecheck.forgetTraceback"
    LIST_PROBLEMS = "tapecheck.listProblems"
    CLEAR_PROBLEMS = "tapecheck.clearProblems"
    LAUNCHES = "tapecheck.launches"
    TRY_LAUNCH = "tapecheck.tryLaunch"


@dataclass(frozen=True)
class Abilities:
    encoding: Encoding = Encoding.UTF16
    pulls: bool = False  # and can be told to pull again
    refreshes_hints: bool = False
    refreshes_lenses: bool = False
    shows_documents: bool = False
    shows_progress: bool = False
    takes_versioned_edits: bool = False
    renders_markdown: bool = False

    @classmethod
    def of(cls, params: types.InitializeParams) -> Abilities:
        client = params.capabilities

        def read(path: str) -> Any:
            return reduce(lambda part, name: part and getattr(part, name), path.split("."), client)

        # Without a refresh, a client that pulls would miss what is found after a pause, or through
        # another file. It is not offered pulling, so it waits for what is pushed.
        can_pull = read("text_document.diagnostic") is not None
        hover_formats = read("text_document.hover.content_format") or ()
        # Helix shows documents, and does not declare it.
        is_helix = params.client_info is not None and params.client_info.name == "helix"
        return cls(
            encoding=Encoding.choose(read("general.position_encodings") or ()),
            pulls=can_pull and bool(read("workspace.diagnostics.refresh_support")),
            refreshes_hints=bool(read("workspace.inlay_hint.refresh_support")),
            refreshes_lenses=bool(read("workspace.code_lens.refresh_support")),
            shows_documents=is_helix or bool(read("window.show_document.support")),
            shows_progress=bool(read("window.work_done_progress")),
            takes_versioned_edits=bool(read("workspace.workspace_edit.document_changes")),
            renders_markdown=types.MarkupKind.Markdown in hover_formats,
        )

    def offer(self) -> types.ServerCapabilities:
        pull = types.DiagnosticOptions(
            identifier="tapecheck", inter_file_dependencies=True, workspace_diagnostics=False
        )
        # With no filter on cells, so that they are numbered as on the command line.
        notebooks = [
            types.NotebookDocumentFilterWithNotebook(notebook=kind)
            for kind in ("jupyter-notebook", "interactive")
        ]
        is_usable = {
            Command.GO_TO_GAP: self.shows_documents,
            Command.SHOW_RULE: self.shows_documents,
        }
        commands = [command.value for command in Command if is_usable.get(command, True)]
        folders = types.WorkspaceFoldersServerCapabilities(True, change_notifications=True)
        return types.ServerCapabilities(
            position_encoding=self.encoding.value,
            text_document_sync=types.TextDocumentSyncOptions(
                open_close=True, change=types.TextDocumentSyncKind.Incremental, save=True
            ),
            notebook_document_sync=types.NotebookDocumentSyncOptions(notebooks, save=True),
            diagnostic_provider=pull if self.pulls else None,
            code_action_provider=types.CodeActionOptions([types.CodeActionKind.QuickFix, FIX_ALL]),
            hover_provider=True,
            inlay_hint_provider=True,
            code_lens_provider=types.CodeLensOptions(resolve_provider=False),
            execute_command_provider=types.ExecuteCommandOptions(commands),
            workspace=types.WorkspaceOptions(workspace_folders=folders),
        )
