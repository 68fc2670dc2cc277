"""A small editor on pytest-lsp. It counts positions its own way, to check the server's."""

import asyncio
import json
import re
import subprocess
import sys
from collections import defaultdict

from lsprotocol import types
from pytest_lsp import client_capabilities, make_test_lsp_client

SERVER = (sys.executable, "-m", "tapecheck", "server", "--stdio")
PATIENCE_SECONDS = 120
CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}
HINT = types.DiagnosticSeverity.Hint


def crash_log(script, *arguments):
    """What the script prints under real PyTorch, which is nothing if it works."""
    command = [sys.executable, script.name, *arguments]
    done = subprocess.run(command, cwd=script.parent, capture_output=True, text=True, check=False)
    return done.stderr if done.returncode else ""


def notebook_of(*cells):
    """As it is saved, with a title before the code."""
    code = [{"cell_type": "code", "source": text, "metadata": {}, "outputs": []} for text in cells]
    title = {"cell_type": "markdown", "source": "# Trial", "metadata": {}}
    return json.dumps({"cells": [title, *code], "metadata": {}, "nbformat": 4, "nbformat_minor": 2})


def loud(diagnostics):
    return [each for each in diagnostics if each.severity != HINT]


def rules(diagnostics):
    return [each.code for each in loud(diagnostics)]


async def until(condition):
    async with asyncio.timeout(PATIENCE_SECONDS):
        while not (result := condition()):
            await asyncio.sleep(0.01)
    return result


def capabilities(pulls, refreshes, encoding, versioned_edits, shows_documents=True):
    abilities = client_capabilities("neovim@v0.11.0")
    abilities.general.position_encodings = [encoding]
    abilities.text_document.diagnostic = types.DiagnosticClientCapabilities() if pulls else None
    abilities.workspace.diagnostics = (
        None if refreshes is None else types.DiagnosticWorkspaceClientCapabilities(refreshes)
    )
    abilities.workspace.code_lens = types.CodeLensWorkspaceClientCapabilities(bool(refreshes))
    abilities.window.show_document.support = shows_documents
    abilities.workspace.workspace_edit.document_changes = versioned_edits
    abilities.notebook_document = types.NotebookDocumentClientCapabilities(
        types.NotebookDocumentSyncClientCapabilities()
    )
    return abilities


class Editor:
    @classmethod
    async def start(
        cls,
        pulls=True,
        refreshes=True,
        encoding="utf-16",
        versioned_edits=True,
        shows_documents=True,
        command=SERVER,
        root=None,
        **process,
    ):
        self = cls()
        self.encoding, self.pulls = encoding, pulls
        self.texts, self.versions, self.notebooks = {}, defaultdict(int), {}
        self.published = []
        self.client = make_test_lsp_client()
        self.client.protocol.fm.features[types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS] = (
            self.published.append
        )
        self.client.feature(types.WORKSPACE_INLAY_HINT_REFRESH)(lambda _: None)
        self.lens_refreshes, self.statuses = [], []
        self.client.feature(types.WORKSPACE_CODE_LENS_REFRESH)(
            lambda _: self.lens_refreshes.append(None)
        )
        self.client.feature("tapecheck/status")(lambda status: self.statuses.append(status))
        # lsprotocol takes a code action that has a command for a bare command.
        converter = self.client.protocol._converter
        converter.register_structure_hook(
            types.Command | types.CodeAction,
            lambda raw, _: converter.structure(raw, types.CodeAction),
        )
        await self.client.start_io(*command, **process)
        self.offer = (
            await self.client.initialize_session(
                types.InitializeParams(
                    capabilities(pulls, refreshes, encoding, versioned_edits, shows_documents),
                    root_uri=root and root.as_uri(),
                    initialization_options={"showsGraphs": True},
                )
            )
        ).capabilities
        return self

    async def stop(self):
        await self.client.shutdown_session()
        await self.client.stop()

    def enter(self, folder):
        self.folder = folder
        self._change_folders([folder], [])

    async def leave(self):
        for uri in list(self.notebooks):
            self.close_notebook(uri)
        for uri in list(self.texts):
            self.close(uri)
        self._change_folders([], [self.folder])
        self.configure(inlayHints="quiet", codeLens=True, showsStatus=False)
        self.configure(launches={}, workspaceProblems=False)
        await self.command("clearProblems")
        await self.command("forgetTraceback")
        await self.pull("file:///nothing.py")  # all that the server had to say has now arrived
        self.published.clear()
        self.lens_refreshes.clear()
        self.statuses.clear()
        self.client.shown_documents.clear()
        self.client.progress_reports.clear()
        self.client.diagnostic_refresh_count = 0
        faults = [each.message for each in self.client.log_messages]
        self.client.log_messages.clear()
        assert not faults

    def _change_folders(self, added, removed):
        folders = ([types.WorkspaceFolder(f.as_uri(), f.name) for f in x] for x in (added, removed))
        event = types.WorkspaceFoldersChangeEvent(*folders)
        self.client.workspace_did_change_workspace_folders(
            types.DidChangeWorkspaceFoldersParams(event)
        )

    def configure(self, **settings):
        params = types.DidChangeConfigurationParams({"tapecheck": settings})
        self.client.workspace_did_change_configuration(params)

    # Positions

    def position(self, uri, offset):
        codec, size = CODECS[self.encoding]
        lines = re.split(r"\r\n|\r|\n", self.texts[uri][:offset])
        return types.Position(len(lines) - 1, len(lines[-1].encode(codec)) // size)

    def offset(self, uri, position):
        codec, size = CODECS[self.encoding]
        text = self.texts[uri]
        start = [0, *(end.end() for end in re.finditer(r"\r\n|\r|\n", text))][position.line]
        return start + len(text[start:].encode(codec)[: position.character * size].decode(codec))

    def range_of(self, uri, part):
        """The last occurrence."""
        start = self.texts[uri].rindex(part)
        return types.Range(self.position(uri, start), self.position(uri, start + len(part)))

    def text_at(self, uri, where):
        return self.texts[uri][self.offset(uri, where.start) : self.offset(uri, where.end)]

    # Scripts

    def open(self, text, name="main.py"):
        uri = name if ":" in name else (self.folder / name).as_uri()
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(self._item(uri, text)))
        return uri

    def _item(self, uri, text, language="python"):
        self.texts[uri] = text
        self.versions[uri] += 1
        return types.TextDocumentItem(uri, language, self.versions[uri], text)

    def close(self, uri):
        del self.texts[uri]
        self.client.text_document_did_close(
            types.DidCloseTextDocumentParams(types.TextDocumentIdentifier(uri))
        )

    def save(self, uri):
        self.client.text_document_did_save(
            types.DidSaveTextDocumentParams(types.TextDocumentIdentifier(uri))
        )

    def splice(self, uri, start, end, text):
        where = types.Range(self.position(uri, start), self.position(uri, end))
        self.texts[uri] = self.texts[uri][:start] + text + self.texts[uri][end:]
        self._send_change(uri, types.TextDocumentContentChangePartial(where, text))

    def replace(self, uri, old, new):
        start = self.texts[uri].rindex(old)
        self.splice(uri, start, start + len(old), new)

    def rewrite(self, uri, text):
        self.texts[uri] = text
        self._send_change(uri, types.TextDocumentContentChangeWholeDocument(text))

    def _send_change(self, uri, change):
        self.versions[uri] += 1
        document = types.VersionedTextDocumentIdentifier(self.versions[uri], uri)
        for notebook, cells in self.notebooks.items():
            if uri in cells:
                content = types.NotebookDocumentCellContentChanges(document, [change])
                return self._change_notebook(notebook, text_content=[content])
        params = types.DidChangeTextDocumentParams(document, [change])
        return self.client.text_document_did_change(params)

    # Notebooks. A cell is its text, or a pair of its language and its text.

    def open_notebook(self, *cells):
        uri = (self.folder / "trial.ipynb").as_uri()
        items = [self._new_cell(uri, cell) for cell in cells]
        self.notebooks[uri] = [item.uri for item in items]
        notebook = types.NotebookDocument(uri, "jupyter-notebook", 0, list(map(_cell, items)))
        self.client.notebook_document_did_open(types.DidOpenNotebookDocumentParams(notebook, items))
        return uri

    def _new_cell(self, notebook, cell):
        language, text = ("python", cell) if isinstance(cell, str) else cell
        uri = notebook.replace("file://", "vscode-notebook-cell:") + f"#W{len(self.versions)}%3D"
        return self._item(uri, text, language)

    def add_cell(self, notebook, index, cell):
        item = self._new_cell(notebook, cell)
        self._splice_cells(notebook, index, 0, [_cell(item)], did_open=[item])
        return item.uri

    def delete_cell(self, notebook, index):
        uri = self.notebooks[notebook][index]
        del self.texts[uri]
        self._splice_cells(notebook, index, 1, [], did_close=[types.TextDocumentIdentifier(uri)])

    def swap_cells(self, notebook, index):
        pair = self.notebooks[notebook][index : index + 2]
        cells = [types.NotebookCell(types.NotebookCellKind.Code, uri) for uri in reversed(pair)]
        self._splice_cells(notebook, index, 2, cells)

    def run_cell(self, notebook, index, count):
        summary = types.ExecutionSummary(count)
        uri = self.notebooks[notebook][index]
        cell = types.NotebookCell(types.NotebookCellKind.Code, uri, execution_summary=summary)
        self._change_notebook(notebook, data=[cell])

    def _splice_cells(self, notebook, index, count, cells, **documents):
        self.notebooks[notebook][index : index + count] = [cell.document for cell in cells]
        array = types.NotebookCellArrayChange(index, count, cells)
        structure = types.NotebookDocumentCellChangeStructure(array, **documents)
        self._change_notebook(notebook, structure=structure)

    def _change_notebook(self, uri, **changes):
        self.versions[uri] += 1
        self.client.notebook_document_did_change(
            types.DidChangeNotebookDocumentParams(
                types.VersionedNotebookDocumentIdentifier(self.versions[uri], uri),
                types.NotebookDocumentChangeEvent(
                    cells=types.NotebookDocumentCellChanges(**changes)
                ),
            )
        )

    def close_notebook(self, uri):
        cells = self.notebooks.pop(uri)
        for cell in cells:
            del self.texts[cell]
        self.client.notebook_document_did_close(
            types.DidCloseNotebookDocumentParams(
                types.NotebookDocumentIdentifier(uri),
                [types.TextDocumentIdentifier(cell) for cell in cells],
            )
        )

    # Requests

    async def _ask(self, request, params):
        async with asyncio.timeout(PATIENCE_SECONDS):
            return await request(params)

    async def pull(self, uri):
        params = types.DocumentDiagnosticParams(types.TextDocumentIdentifier(uri))
        return list((await self._ask(self.client.text_document_diagnostic_async, params)).items)

    async def pushed(self, uri, expected_rules):
        """Wait until the latest diagnostics are for the present version, and have these rules."""

        def latest():
            own = [each for each in self.published if each.uri == uri][-1:]
            is_current = own and own[0].version == self.versions[uri]
            return is_current and rules(own[0].diagnostics) == expected_rules and own

        return list((await until(latest))[0].diagnostics)

    async def actions(self, uri, where, only=None, trigger=None):
        context = types.CodeActionContext([], only, trigger)
        params = types.CodeActionParams(types.TextDocumentIdentifier(uri), where, context)
        return list(await self._ask(self.client.text_document_code_action_async, params))

    async def preferred_fix(self, uri, where):
        [fix] = [action for action in await self.actions(uri, where) if action.is_preferred]
        return fix

    def apply(self, action):
        changes = action.edit.changes or {}
        for change in action.edit.document_changes or ():
            assert change.text_document.version == self.versions[change.text_document.uri]
            changes[change.text_document.uri] = change.edits
        for uri, edits in changes.items():
            for edit in reversed(edits):
                start, end = (self.offset(uri, each) for each in (edit.range.start, edit.range.end))
                self.splice(uri, start, end, edit.new_text)

    async def hover(self, uri, position):
        params = types.HoverParams(types.TextDocumentIdentifier(uri), position)
        return await self._ask(self.client.text_document_hover_async, params)

    async def hints(self, uri, where=None):
        where = where or self.range_of(uri, self.texts[uri])
        params = types.InlayHintParams(types.TextDocumentIdentifier(uri), where)
        return list(await self._ask(self.client.text_document_inlay_hint_async, params))

    async def lenses(self, uri):
        params = types.CodeLensParams(types.TextDocumentIdentifier(uri))
        return list(await self._ask(self.client.text_document_code_lens_async, params))

    async def execute(self, command):
        params = types.ExecuteCommandParams(command.command, command.arguments)
        return await self._ask(self.client.workspace_execute_command_async, params)

    async def command(self, name, *arguments):
        return await self.execute(
            types.Command("", command=f"tapecheck.{name}", arguments=list(arguments))
        )

    def listed(self):
        """What a list of problems would hold of all that was pushed, by the file's name."""
        latest = {each.uri: loud(each.diagnostics) for each in self.published}
        return {uri.rpartition("/")[2]: own for uri, own in latest.items() if own}

    async def lists(self, expected):
        """Wait until these files, and no others, have had these rules pushed."""
        await until(lambda: {name: rules(own) for name, own in self.listed().items()} == expected)
        return self.listed()


def _cell(item):
    kinds = types.NotebookCellKind
    return types.NotebookCell(
        kinds.Markup if item.language_id == "markdown" else kinds.Code, item.uri
    )
