"""The commands of `workspace/executeCommand`: their arguments, and what carries them out."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from lsprotocol import types
from pygls.exceptions import JsonRpcInvalidParams

from tapecheck.lsp.capabilities import Command
from tapecheck.lsp.checking import Checker
from tapecheck.lsp.graph_picture import Graphs, Subject
from tapecheck.lsp.launch_choice import offered_launches, refusal_of
from tapecheck.lsp.rule_pages import page_uris
from tapecheck.lsp.session import Session
from tapecheck.lsp.tracebacks import Tracebacks
from tapecheck.lsp.uris import path_of
from tapecheck.lsp.workspace_problems import WorkspaceProblems

PARAMETERS = {
    Command.GRAPH: "uri, line, character, [rule]",
    Command.GO_TO_GAP: "uri, line, character",
    Command.SHOW_RULE: "the URI of a rule's page",
    Command.WHY: "{log or file, [near]}",
    Command.FORGET_TRACEBACK: "",
    Command.LIST_PROBLEMS: "[folder's URI]",
    Command.CLEAR_PROBLEMS: "",
    Command.LAUNCHES: "script's URI",
    Command.TRY_LAUNCH: "script's URI, command",
}


class Commands:
    def __init__(self, session: Session, checker: Checker, problems: WorkspaceProblems) -> None:
        self._session, self._checker, self._problems = session, checker, problems
        self._tracebacks = Tracebacks(session, checker)
        self.graphs = Graphs(session, checker.depth)

    async def execute(self, params: types.ExecuteCommandParams) -> object:
        ask = self._session.answer_for_latest
        match params.command, *(params.arguments or ()):
            case Command.GRAPH, str(uri), int(line), int(column), str(rule):
                return await self.graphs.show(Subject(uri, types.Position(line, column), rule))
            case Command.GRAPH, str(uri), int(line), int(column):
                return await self.graphs.show(Subject(uri, types.Position(line, column), None))
            case Command.GO_TO_GAP, str(uri), int(line), int(column):
                start = types.Position(line, column)
                await self._show(uri, types.Range(start, start))
            case Command.SHOW_RULE, str(uri) if uri in page_uris().values():
                await self._show(uri, None)
            case Command.WHY, {"log": str(log), **rest}:
                return await self._tracebacks.explain(log, self._near(rest))
            case Command.WHY, {"file": str(uri), **rest}:
                return await self._tracebacks.explain(_file(uri), self._near(rest))
            case [Command.FORGET_TRACEBACK]:
                self._tracebacks.forget()
            case [Command.LIST_PROBLEMS]:
                return await self._problems.check_all(None)
            case Command.LIST_PROBLEMS, str(uri):
                return await self._problems.check_all(_file(uri))
            case [Command.CLEAR_PROBLEMS]:
                self._problems.clear()
            case Command.LAUNCHES, str(uri):
                return await ask(partial(offered_launches, script=_file(uri)))
            case Command.TRY_LAUNCH, str(uri), str(command):
                return await ask(partial(refusal_of, script=_file(uri), command=command))
            case _:
                names = [name for name in Command if name == params.command] or list(Command)
                usage = " or ".join(f"{name}({PARAMETERS[name]})" for name in names)
                raise JsonRpcInvalidParams(f"Expected {usage}")
        return None

    def _near(self, request: dict[object, object]) -> Path | None:
        uri = str(request.get("near") or "")
        document = self._session.snapshot.document(uri)
        return document.source.path if document else path_of(uri)

    async def _show(self, uri: str, selection: types.Range | None) -> None:
        if self._session.abilities.shows_documents:
            where = types.ShowDocumentParams(uri, take_focus=True, selection=selection)
            await self._session.connection.window_show_document_async(where)


def _file(uri: str) -> Path:
    if (path := path_of(uri)) is None:
        raise JsonRpcInvalidParams(f"Expected the URI of a file, not {uri!r}")
    return path
