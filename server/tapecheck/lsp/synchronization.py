"""The client's notifications, each of which replaces the snapshot."""

from __future__ import annotations

from dataclasses import replace

from lsprotocol import types

from tapecheck.lsp.checking import Checker
from tapecheck.lsp.documents import Buffer, Document, Notebook, Script
from tapecheck.lsp.session import Session
from tapecheck.lsp.uris import root_of
from tapecheck.lsp.workspace_problems import WorkspaceProblems


class Synchronizer:
    def __init__(self, session: Session, checker: Checker, problems: WorkspaceProblems) -> None:
        self._session = session
        self._checker = checker
        self._problems = problems

    def open_script(self, params: types.DidOpenTextDocumentParams) -> None:
        snapshot, item = self._session.snapshot, params.text_document
        if not isinstance(snapshot.document(item.uri), Notebook):
            self._open(Script(Buffer.opened(snapshot.path_for(item.uri, ".py"), item)))

    def change_script(self, params: types.DidChangeTextDocumentParams) -> None:
        snapshot = self._session.snapshot
        script = snapshot.document(params.text_document.uri)
        if not isinstance(script, Script):
            return
        for change in params.content_changes:
            edited_from = 0
            if isinstance(change, types.TextDocumentContentChangePartial):
                edited_from = (
                    snapshot.with_document(script).offset(script.uri, change.range.start) or 0
                )
            buffer = script.buffer.changed(change, params.text_document.version, snapshot.encoding)
            before, script = script, Script(buffer)
            self._checker.move_findings(before.source, script.source, edited_from)
        self._change(script)

    def save_script(self, params: types.DidSaveTextDocumentParams) -> None:
        self._save(params.text_document.uri)

    def close_script(self, params: types.DidCloseTextDocumentParams) -> None:
        self._close(params.text_document.uri)

    def open_notebook(self, params: types.DidOpenNotebookDocumentParams) -> None:
        uri, cells = params.notebook_document.uri, tuple(params.notebook_document.cells)
        notebook = Notebook(uri, self._session.snapshot.path_for(uri, ".ipynb"), cells, {})
        self._open(notebook.with_buffers(params.cell_text_documents))

    def change_notebook(self, params: types.DidChangeNotebookDocumentParams) -> None:
        snapshot = self._session.snapshot
        notebook = snapshot.document(params.notebook_document.uri)
        if isinstance(notebook, Notebook) and params.change.cells:
            self._change(notebook.changed(params.change.cells, snapshot.encoding))

    def save_notebook(self, params: types.DidSaveNotebookDocumentParams) -> None:
        self._save(params.notebook_document.uri)

    def close_notebook(self, params: types.DidCloseNotebookDocumentParams) -> None:
        self._close(params.notebook_document.uri)

    def change_folders(self, params: types.DidChangeWorkspaceFoldersParams) -> None:
        snapshot = self._session.snapshot
        removed = {root_of(folder.uri) for folder in params.event.removed}
        roots = [root for root in snapshot.roots if root not in removed]
        roots += [root for folder in params.event.added if (root := root_of(folder.uri))]
        self._session.snapshot = replace(snapshot, roots=tuple(dict.fromkeys(roots)))
        self._checker.restart()
        self._problems.look_again()

    def change_configuration(self, params: types.DidChangeConfigurationParams) -> None:
        before = self._session.snapshot.options
        if isinstance(params.settings, dict):
            self.configure(params.settings.get("tapecheck"))
        self._problems.look_again()
        now = self._session.snapshot.options
        hints_changed = (now.inlay_hints, now.launches) != (before.inlay_hints, before.launches)
        if hints_changed and self._session.abilities.refreshes_hints:
            self._session.connection.workspace_inlay_hint_refresh(None)

    def configure(self, settings: object) -> None:
        snapshot = self._session.snapshot
        try:
            options = snapshot.options.updated(settings)
        except ValueError as error:
            warning = types.ShowMessageParams(types.MessageType.Warning, f"tapecheck: {error}")
            self._session.connection.window_show_message(warning)
            return
        if options != snapshot.options:
            answers = snapshot.answers if options.launches == snapshot.options.launches else ()
            self._session.snapshot = replace(snapshot, options=options, answers=answers)
            self._checker.restart()

    def _open(self, document: Document) -> None:
        self._session.snapshot = self._session.snapshot.with_document(document)
        self._checker.opened(document.source.path)

    def _change(self, document: Document) -> None:
        self._session.snapshot = self._session.snapshot.with_document(document)
        self._checker.changed(document.source.path)

    def _save(self, uri: str) -> None:
        if document := self._session.snapshot.document(uri):
            self._checker.saved(document.source.path)
            self._problems.look_again()

    def _close(self, uri: str) -> None:
        document = self._session.snapshot.document(uri)
        if document and document.uri == uri:
            self._session.snapshot = self._session.snapshot.without(document.source.path)
            self._checker.closed(document.source.path)
