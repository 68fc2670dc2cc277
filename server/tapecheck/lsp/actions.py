"""The lightbulb: quick fixes, the ignore comment, the picture and fix-all."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from lsprotocol import types

from tapecheck.checks.catalogue import RULES_ABOUT_COMMENTS
from tapecheck.checks.findings import Finding, Fix
from tapecheck.lsp import diagnostics
from tapecheck.lsp.capabilities import FIX_ALL, Abilities, Command
from tapecheck.lsp.diagnostics import Mark
from tapecheck.lsp.edits import combined, workspace_edit
from tapecheck.lsp.graph_picture import backward_actions
from tapecheck.lsp.rule_pages import page_uris
from tapecheck.lsp.worker import Context
from tapecheck.source.reading import is_notebook
from tapecheck.source.text import Edit
from tapecheck.workspace.suppression import suppressing_edit
from tapecheck.workspace.workspace import Depth

QUICK_FIX = types.CodeActionKind.QuickFix
DISMISSAL = types.CodeAction(
    "Dismiss the traceback's answers",
    QUICK_FIX,
    command=types.Command("Dismiss", command=Command.FORGET_TRACEBACK),
)


def code_actions(
    context: Context, path: Path, depth: Depth, params: types.CodeActionParams, abilities: Abilities
) -> list[types.CodeAction]:
    checked = diagnostics.check(context, path, depth, None)
    if not checked.parses:
        return []
    drawings = backward_actions(context.snapshot, path, checked.report, params)
    if not checked.report.findings:
        return drawings
    workspace, only = context.workspace_of(path), params.context.only
    fixes: dict[tuple[Edit, ...], types.CodeAction] = {}
    others: list[types.CodeAction] = []
    has_safe_fix = False

    def action(title: str, kind: str, edits: Iterable[Edit]) -> types.CodeAction:
        edit = workspace_edit(context, edits, abilities.takes_versioned_edits)
        return types.CodeAction(title, kind, edit=edit)

    def can_make(*edits: Edit) -> bool:
        """The cells of a notebook that is not open are no documents."""
        return all(e.path in context.snapshot.documents or not is_notebook(e.path) for e in edits)

    is_for_menu = _takes(only, QUICK_FIX)
    selected = _selected(checked.marks, params) if is_for_menu else {}
    for finding, shown in selected.items():
        verified = workspace.fixes(finding, context.cancelled)
        for rank, fix in enumerate(fix for fix in verified if can_make(*fix.edits)):
            offer = fixes.setdefault(fix.edits, action(fix.title, QUICK_FIX, fix.edits))
            offer.diagnostics = [*(offer.diagnostics or ()), *shown]
            offer.is_preferred = offer.is_preferred or rank == 0
            offer.data = {"fixes": sorted({str(each.code) for each in offer.diagnostics})}
            has_safe_fix |= fix.safe and _stays_in(path, fix)
        if finding.rule not in RULES_ABOUT_COMMENTS:
            others.append(_graph_action(params.text_document.uri, shown))
        if abilities.shows_documents and (page := _page_action(finding.rule)) not in others:
            others.append(page)
        if finding in checked.guesses:  # `check` would call an ignore comment for it unused
            others += [] if DISMISSAL in others else [DISMISSAL]
        elif can_make(comment := suppressing_edit(finding)):
            ignore = action(f"Ignore {finding.rule} here", QUICK_FIX, [comment])
            ignore.diagnostics = shown
            others.append(ignore)

    # A request that takes quick fixes too is for the menu at the cursor. Editors make it whenever
    # the cursor moves, some with each kind spelled out, and fix-all is too slow for that.
    is_invoked = params.context.trigger_kind != types.CodeActionTriggerKind.Automatic
    if _takes(only, FIX_ALL) and (not is_for_menu or (has_safe_fix and is_invoked)):
        # It runs unseen, on save, and would leave any other file changed and unsaved.
        steps = workspace.fix_all(
            path, False, context.cancelled, accepts=lambda _, fix: _stays_in(path, fix)
        )
        if edits := combined(workspace.source(path), (fix for _, fix in steps)):
            others.append(action("Apply all safe tapecheck fixes", FIX_ALL, edits))
    return [*fixes.values(), *others, *drawings]


def _stays_in(path: Path, fix: Fix) -> bool:
    return all(edit.path == path for edit in fix.edits)


def _takes(only: Sequence[str] | None, kind: str) -> bool:
    """Kinds form a tree, whose root is the empty kind."""
    return not only or any(each in ("", kind) or kind.startswith(each + ".") for each in only)


def _selected(
    marks: Iterable[Mark], params: types.CodeActionParams
) -> dict[Finding, list[types.Diagnostic]]:
    """The findings that the client names, then those that its range touches, with their marks."""
    named = [
        (each.code, each.range, each.severity)
        for each in params.context.diagnostics
        if each.source == diagnostics.SOURCE
    ]

    def ranked() -> Iterator[tuple[tuple[bool, int], Finding, types.Diagnostic]]:
        for mark in marks:
            shown, asked = mark.diagnostic, params.range
            if mark.finding and mark.uri == params.text_document.uri:
                is_named = (shown.code, shown.range, shown.severity) in named
                if is_named or (shown.range.start <= asked.end and asked.start <= shown.range.end):
                    yield (not is_named, shown.severity or 0), mark.finding, shown

    selected: dict[Finding, list[types.Diagnostic]] = {}
    for _, finding, shown in sorted(ranked(), key=lambda entry: entry[0]):
        selected.setdefault(finding, []).append(shown)
    return selected


def _page_action(rule: str) -> types.CodeAction:
    title = f"Read about {rule}"
    command = types.Command(title, command=Command.SHOW_RULE, arguments=[page_uris()[rule]])
    return types.CodeAction(title, QUICK_FIX, command=command)


def _graph_action(uri: str, shown: list[types.Diagnostic]) -> types.CodeAction:
    title, start = "Show the autograd graph", shown[0].range.start
    command = types.Command(
        title, command=Command.GRAPH, arguments=[uri, start.line, start.character, shown[0].code]
    )
    return types.CodeAction(title, QUICK_FIX, diagnostics=shown, command=command)
