"""The picture of a finding or a backward: for the client to show, or else in the user's browser."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory
from typing import NamedTuple

from lsprotocol import types
from pygls.exceptions import JsonRpcException

from tapecheck.lsp import diagnostics
from tapecheck.lsp.capabilities import Command
from tapecheck.lsp.session import Session
from tapecheck.lsp.snapshot import Snapshot
from tapecheck.lsp.worker import Context
from tapecheck.workspace.insight.file_flow import backward_places
from tapecheck.workspace.insight.flow import Backward
from tapecheck.workspace.report import Report
from tapecheck.workspace.workspace import Depth


class Subject(NamedTuple):
    uri: str
    start: types.Position
    rule: str | None  # None for a backward


class Graph(NamedTuple):
    title: str
    html: str
    locations: list[types.Location | None]  # of the boxes


def backward_actions(
    snapshot: Snapshot, path: Path, report: Report, params: types.CodeActionParams
) -> list[types.CodeAction]:
    """It has no kind: it fixes nothing, and must not run with the actions of a kind on save."""
    uri, only = params.text_document.uri, params.context.only
    if only and types.CodeActionKind.Empty not in only:
        return []
    if not (found := _backward_on(snapshot, path, report, uri, params.range)):
        return []
    title, (start, _) = "Show the autograd graph of this backward", found
    arguments = [uri, start.line, start.character]
    command = types.Command(title, command=Command.GRAPH, arguments=arguments)
    return [types.CodeAction(title, command=command)]


def _backward_on(
    snapshot: Snapshot, path: Path, report: Report, uri: str, asked: types.Range
) -> tuple[types.Position, Backward] | None:
    """The one that the range touches, or else the first on its lines."""
    found = [
        (place.range, backward)
        for span, backward in backward_places(path, report.backwards).items()
        if (place := snapshot.location(span)).uri == uri
        if place.range.start.line <= asked.end.line and asked.start.line <= place.range.end.line
    ]
    found.sort(key=lambda each: each[0].end < asked.start or asked.end < each[0].start)
    return (found[0][0].start, found[0][1]) if found else None


class Graphs:
    def __init__(self, session: Session, depth_of: Callable[[Path], Depth]) -> None:
        self._session, self._depth_of = session, depth_of
        self._folder: TemporaryDirectory[str] | None = None  # that only this user can read

    def close(self) -> None:
        if self._folder is not None:
            self._folder.cleanup()

    async def show(self, subject: Subject) -> dict[str, object] | None:
        session, graph = self._session, None
        if document := session.snapshot.document(subject.uri):
            depth = self._depth_of(path := document.source.path)
            graph = await session.answer(document, lambda c: _graph(c, path, depth, subject))
        if session.snapshot.options.shows_graphs:
            return graph._asdict() if graph else None
        if graph is None:
            self._tell("there is nothing to draw there now")
            return None
        try:
            file = self._written(graph)
        except OSError as error:
            self._tell(f"the graph cannot be written: {error}", types.MessageType.Error)
            return None
        if not await self._is_opened(file):
            self._tell(f"open {file} in a browser to see the graph")
        return None

    def _written(self, graph: Graph) -> Path:
        # What cleans the temporary folder may have taken ours from a server that runs for weeks.
        if self._folder is None or not Path(self._folder.name).is_dir():
            self._folder = TemporaryDirectory(prefix="tapecheck-", ignore_cleanup_errors=True)
        with NamedTemporaryFile(suffix=".html", dir=self._folder.name, delete=False) as file:
            file.write(graph.html.encode(errors="replace"))
        return Path(file.name)

    async def _is_opened(self, file: Path) -> bool:
        if self._session.abilities.shows_documents:
            with suppress(JsonRpcException):
                asked = types.ShowDocumentParams(file.as_uri(), external=True)
                return (await self._session.connection.window_show_document_async(asked)).success
        return False

    def _tell(self, message: str, kind: types.MessageType = types.MessageType.Info) -> None:
        self._session.connection.window_show_message(types.ShowMessageParams(kind, message))


def _graph(context: Context, path: Path, depth: Depth, subject: Subject) -> Graph | None:
    from tapecheck.picture.page import page  # the layout library is slow to import

    snapshot, workspace = context.snapshot, context.workspace_of(path)
    if subject.rule is None:
        report = workspace.check(path, Depth.FULL, context.cancelled)
        asked = types.Range(subject.start, subject.start)
        if not (found := _backward_on(snapshot, path, report, subject.uri, asked)):
            return None
        title = f"backward on line {found[0].line + 1}"
        picture = workspace.backward_picture(found[1], context.cancelled)
    else:
        marked = (
            mark.finding
            for mark in diagnostics.check(context, path, depth, None).marks
            if (mark.uri, mark.diagnostic.range.start, mark.diagnostic.code) == subject
        )
        if (finding := next(filter(None, marked), None)) is None:
            return None
        title, picture = subject.rule, workspace.picture(finding, context.cancelled)
    locations = [snapshot.location(node.span) if node.span else None for node in picture.nodes]
    return Graph(title, page(picture), locations)
