"""The lightbulb: quick fixes, the ignore comment, the picture and fix-all."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from lsprotocol import types

from tapecheck.checks.findings import Finding, Fix
from tapecheck.lsp import diagnostics
from tapecheck.lsp.capabilities import FIX_ALL, GRAPH_COMMAND
from tapecheck.lsp.diagnostics import Mark
from tapecheck.lsp.edits import combined, workspace_edit
from tapecheck.lsp.worker import Context
from tapecheck.source.text import Edit
from tapecheck.workspace.suppression import suppressing_edit
from tapecheck.workspace.workspace import Depth

QUICK_FIX = types.CodeActionKind.QuickFix


def code_actions(
    context: Context, path: Path, depth: Depth, params: types.CodeActionParams, versioned: bool
) -> list[types.CodeAction]:
    checked = diagnostics.check(context, path, depth, None)
    if not checked.parses or not checked.report.findings:
        return []
    workspace, only = context.workspace_of(path), params.context.only
    fixes: dict[tuple[Edit, ...], types.CodeAction] = {}
    others: list[types.CodeAction] = []
    has_safe_fix = False

    def action(title: str, kind: str, edits: Iterable[Edit]) -> types.CodeAction:
        return types.CodeAction(title, kind, edit=workspace_edit(context, edits, versioned))

    is_for_menu = _takes(only, QUICK_FIX)
    selected = _selected(checked.marks, params) if is_for_menu else {}
    for finding, shown in selected.items():
        for rank, fix in enumerate(workspace.fixes(finding, context.cancelled)):
            offer = fixes.setdefault(fix.edits, action(fix.title, QUICK_FIX, fix.edits))
            offer.diagnostics = [*(offer.diagnostics or ()), *shown]
            offer.is_preferred = offer.is_preferred or rank == 0
            has_safe_fix |= fix.safe and _stays_in(path, fix)
        if context.snapshot.options.shows_graphs:
            others.append(_graph_action(params.text_document.uri, shown))
        ignore = action(f"Ignore {finding.rule} here", QUICK_FIX, [suppressing_edit(finding)])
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
    return [*fixes.values(), *others]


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


def _graph_action(uri: str, shown: list[types.Diagnostic]) -> types.CodeAction:
    title, start = "Show the autograd graph", shown[0].range.start
    command = types.Command(
        title, command=GRAPH_COMMAND, arguments=[uri, start.line, start.character, shown[0].code]
    )
    return types.CodeAction(title, QUICK_FIX, diagnostics=shown, command=command)
