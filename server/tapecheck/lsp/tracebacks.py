"""Explains a traceback, and keeps its answers in the snapshot, from where they are shown."""

from __future__ import annotations

import asyncio
from dataclasses import replace
from pathlib import Path

from tapecheck.checks.findings import Finding
from tapecheck.lsp.checking import Checker
from tapecheck.lsp.session import Session
from tapecheck.lsp.snapshot import Snapshot
from tapecheck.lsp.worker import Context
from tapecheck.source.reading import Unreadable, is_notebook
from tapecheck.source.text import SourceText, Span
from tapecheck.source.tracebacks.excerpts import LOG_TOO_LARGE, LogTooLarge
from tapecheck.workspace.why.explanation import Explanation, Remark


class Tracebacks:
    def __init__(self, session: Session, checker: Checker) -> None:
        self._session, self._checker = session, checker

    async def explain(self, log: str | Path, near: Path | None) -> dict[str, object]:
        """`near` is the script, the notebook or the folder that the log came from."""
        request = asyncio.current_task()
        with self._session.progress.during(
            "looking for the culprit", on_cancel=request.cancel if request else None
        ):
            explanation = await self._explanation(log, near)
        return _as_json(self._session.snapshot, explanation)

    async def _explanation(self, log: str | Path, near: Path | None) -> Explanation:
        from tapecheck.workspace.why.log_files import log_in  # slow to load, and seldom needed

        if isinstance(log, Path):
            near = log if is_notebook(log) else near
            try:
                if log.exists() and not log.is_file():  # opening a pipe would wait for ever
                    raise Unreadable("not a regular file")
                log = await asyncio.to_thread(log_in, log)
            except Unreadable as error:
                return _refusal(f"{log}: {error}")
            except LogTooLarge:
                return _refusal(LOG_TOO_LARGE)
        text = log
        explanation = await self._session.answer_for_latest(
            lambda context: _search(context, text, near)
        )
        if explanation.has_a_traceback:
            self._keep(explanation.answers)
        return explanation

    def forget(self) -> None:
        self._keep(())

    def _keep(self, answers: tuple[Finding, ...]) -> None:
        if answers or self._session.snapshot.answers:
            self._session.snapshot = replace(self._session.snapshot, answers=answers)
            self._checker.restart()


def _refusal(message: str) -> Explanation:
    return Explanation(remarks=(Remark(message),), has_a_traceback=False)


def _search(context: Context, log: str, near: Path | None) -> Explanation:
    snapshot = context.snapshot
    if near is None and not snapshot.roots:
        near = next(reversed(list(snapshot.documents)), None)
    elif near is not None and near.is_dir():
        near /= "_"
    workspace = context.workspace_of(near or next(iter(snapshot.roots), Path()) / "_")
    return workspace.why(log, near, context.cancelled)


def _as_json(snapshot: Snapshot, explanation: Explanation) -> dict[str, object]:
    def placed(message: str, span: Span | None) -> dict[str, object]:
        return {"message": message, "place": span and _place(snapshot, span)}

    answers = [
        {
            **placed(answer.message, answer.culprit.span),
            "rule": answer.rule,
            "severity": answer.severity.value,
            "assumptions": answer.assumptions,
            "related": [placed(place.label, place.span) for place in answer.related],
        }
        for answer in explanation.answers
    ]
    remarks = [placed(remark.message, remark.span) for remark in explanation.remarks]
    return {"answers": answers, "remarks": remarks, "hasTraceback": explanation.has_a_traceback}


def _place(snapshot: Snapshot, span: Span) -> dict[str, object]:
    """A cell goes by its number, since it has a URI only while its notebook is open."""
    document, source = snapshot.documents.get(span.path), span.source
    uri = document.uri if document else span.path.as_uri()
    if (cell := source.cell_at(span.start)) is None:
        return {"uri": uri, "cell": None, "range": snapshot.location(span).range}
    code = SourceText(span.path, source.text[cell.start : cell.end])
    end = min(span.end, cell.end)
    where = snapshot.encoding.range(code, span.start - cell.start, end - cell.start)
    return {"uri": uri, "cell": cell.number, "range": where}
