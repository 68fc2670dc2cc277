"""The language server: its life, and which handler takes which message.

What the first diagnostics do not need is imported by its handler.
"""

from __future__ import annotations

import asyncio
import os
import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO, NoReturn

from lsprotocol import types

from tapecheck import __version__
from tapecheck.lsp.capabilities import Abilities
from tapecheck.lsp.checking import Checker
from tapecheck.lsp.options import InlayHints
from tapecheck.lsp.protocol import Connection, log_to_stderr
from tapecheck.lsp.session import Session
from tapecheck.lsp.snapshot import Snapshot
from tapecheck.lsp.synchronization import Synchronizer
from tapecheck.lsp.uris import root_of
from tapecheck.lsp.warming import warm_up
from tapecheck.lsp.worker import Priority
from tapecheck.lsp.workspace_problems import WorkspaceProblems

if TYPE_CHECKING:
    from tapecheck.lsp.commands import Commands

# How long the analysis may keep a message waiting, at each of its steps. Python's default is 5 ms.
THREAD_SWITCH_SECONDS = 0.0005
CLIENT_POLL_SECONDS = 2.0
FIRST_REQUEST_SECONDS = 0.05  # by when a client has asked about the documents that it had open


def serve() -> NoReturn:
    """Speak LSP on standard input and output until the client leaves."""
    stdout, sys.stdout = sys.stdout.buffer, sys.stderr
    log_to_stderr()
    sys.setswitchinterval(THREAD_SWITCH_SECONDS)
    try:
        asyncio.run(Server().run(sys.stdin.buffer, stdout))
    finally:
        _end(1)


def _end(status: int) -> NoReturn:
    # There is nothing to save, and the other threads may be blocked or busy.
    sys.stderr.flush()
    os._exit(status)


class Server:
    def __init__(self) -> None:
        self._connection = Connection("tapecheck", __version__)
        self._session = Session(self._connection)
        self._checker = Checker(self._session)
        self._problems = WorkspaceProblems(self._session, self._checker)
        self._synchronizer = sync = Synchronizer(self._session, self._checker, self._problems)
        self._commands: Commands | None = None
        handlers: dict[str, Callable[[Any], Any]] = {
            types.INITIALIZE: self._initialize,
            types.INITIALIZED: self._initialized,
            types.SHUTDOWN: self._shut_down,
            types.EXIT: self._exit,
            types.TEXT_DOCUMENT_DID_OPEN: sync.open_script,
            types.TEXT_DOCUMENT_DID_CHANGE: sync.change_script,
            types.TEXT_DOCUMENT_DID_SAVE: sync.save_script,
            types.TEXT_DOCUMENT_DID_CLOSE: sync.close_script,
            types.NOTEBOOK_DOCUMENT_DID_OPEN: sync.open_notebook,
            types.NOTEBOOK_DOCUMENT_DID_CHANGE: sync.change_notebook,
            types.NOTEBOOK_DOCUMENT_DID_SAVE: sync.save_notebook,
            types.NOTEBOOK_DOCUMENT_DID_CLOSE: sync.close_notebook,
            types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS: sync.change_folders,
            types.WORKSPACE_DID_CHANGE_CONFIGURATION: sync.change_configuration,
            types.TEXT_DOCUMENT_DIAGNOSTIC: self._diagnostics,
            types.TEXT_DOCUMENT_CODE_ACTION: self._code_actions,
            types.TEXT_DOCUMENT_HOVER: self._hover,
            types.TEXT_DOCUMENT_INLAY_HINT: self._inlay_hints,
            types.TEXT_DOCUMENT_CODE_LENS: self._code_lenses,
            types.WORKSPACE_EXECUTE_COMMAND: self._execute,
            types.WINDOW_WORK_DONE_PROGRESS_CANCEL: self._session.progress.cancel,
        }
        for method, handler in handlers.items():
            # pygls sets attributes on a handler, which a bound method does not allow.
            self._connection.feature(method)(partial(handler))

    async def run(self, stdin: BinaryIO, stdout: BinaryIO) -> None:
        self._connection.protocol.connect(stdin, stdout, on_end=self._exit)
        await asyncio.Event().wait()

    def _initialize(self, params: types.InitializeParams) -> types.InitializeResult:
        session = self._session
        session.abilities = Abilities.of(params)
        uris = [folder.uri for folder in params.workspace_folders or ()] or [params.root_uri or ""]
        roots = tuple(root for uri in uris if (root := root_of(uri)))
        session.snapshot = Snapshot(session.abilities.encoding, roots)
        self._synchronizer.configure(params.initialization_options)
        # A client in another container has a process id that means nothing here.
        if params.process_id and os.name == "posix" and _is_alive(params.process_id):
            self._connection.spawn(self._outlive_by_little(params.process_id))
        self._connection.protocol.is_initialized = True
        offer = session.abilities.offer()
        return types.InitializeResult(offer, self._connection.protocol.server_info)

    def _initialized(self, _: types.InitializedParams) -> None:
        self._problems.look_again()
        self._connection.spawn(self._warm_up())

    async def _warm_up(self) -> None:
        await asyncio.sleep(FIRST_REQUEST_SECONDS)
        await self._session.answer_for_latest(
            lambda context: warm_up(context.cancelled), Priority.IDLE
        )

    async def _outlive_by_little(self, client: int) -> None:
        """A client that dies leaves our input open if a child of its own holds the pipe."""
        while _is_alive(client):
            await asyncio.sleep(CLIENT_POLL_SECONDS)
        self._exit()

    def _shut_down(self, _: None) -> None:
        self._problems.stop()
        self._checker.stop()
        self._connection.protocol.is_shut_down = True

    def _exit(self, _: None = None) -> NoReturn:
        if self._commands:
            self._commands.graphs.close()
        _end(0 if self._connection.protocol.is_shut_down else 1)

    async def _diagnostics(
        self, params: types.DocumentDiagnosticParams
    ) -> types.RelatedFullDocumentDiagnosticReport:
        items = await self._checker.pull(params.text_document.uri)
        return types.RelatedFullDocumentDiagnosticReport(items)

    async def _code_actions(self, params: types.CodeActionParams) -> list[types.CodeAction]:
        from tapecheck.lsp.actions import code_actions

        if not (document := self._session.snapshot.document(params.text_document.uri)):
            return []
        path, abilities = document.source.path, self._session.abilities
        depth = self._checker.depth(path)
        return await self._session.answer(
            document, lambda context: code_actions(context, path, depth, params, abilities)
        )

    async def _hover(self, params: types.HoverParams) -> types.Hover | None:
        from tapecheck.lsp.hover import hover

        if not (document := self._session.snapshot.document(params.text_document.uri)):
            return None
        path, markdown = document.source.path, self._session.abilities.renders_markdown
        return await self._session.answer(
            document, lambda context: hover(context, path, params, markdown)
        )

    async def _inlay_hints(self, params: types.InlayHintParams) -> list[types.InlayHint]:
        from tapecheck.lsp.inlay_hints import inlay_hints

        snapshot = self._session.snapshot
        document = snapshot.document(params.text_document.uri)
        if not document or snapshot.options.inlay_hints is InlayHints.OFF:
            return []
        path = document.source.path
        return await self._session.answer(
            document, lambda context: inlay_hints(context, path, params)
        )

    async def _code_lenses(self, params: types.CodeLensParams) -> list[types.CodeLens]:
        return await self._checker.lenses(params.text_document.uri)

    async def _execute(self, params: types.ExecuteCommandParams) -> object:
        from tapecheck.lsp.commands import Commands

        self._commands = self._commands or Commands(self._session, self._checker, self._problems)
        return await self._commands.execute(params)


def _is_alive(process_id: int) -> bool:
    try:
        os.getpgid(process_id)
    except ProcessLookupError:
        return False
    return True
