"""lsprotocol's classes behave the same when they are finished late."""

import json
import pickle
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

from lsprotocol import types

PLACE = {"line": 1, "character": 2}
RANGE = {"start": PLACE, "end": PLACE}
DOCUMENT = {"uri": "file:///a.py", "version": 2}
CHANGES = [{"text": "whole"}, {"text": "part", "range": RANGE}]
CELLS = {
    "structure": {"array": {"start": 0, "deleteCount": 1, "cells": [{"kind": 2, "document": "c"}]}},
    "textContent": [{"document": DOCUMENT, "changes": CHANGES}],
}
DIAGNOSTIC = {"range": RANGE, "message": "m", "code": "c", "severity": 1, "data": {"any": [1]}}
WELL_FORMED = [
    ("DidChangeTextDocumentParams", {"textDocument": DOCUMENT, "contentChanges": CHANGES}),
    ("DidChangeNotebookDocumentParams", {"notebookDocument": DOCUMENT, "change": {"cells": CELLS}}),
    ("CodeActionContext", {"diagnostics": [DIAGNOSTIC], "only": ["quickfix", "source.unheard"]}),
    ("WorkspaceEdit", {"documentChanges": [{"textDocument": DOCUMENT, "edits": []}]}),
    ("NotebookCellTextDocumentFilter", {"notebook": {"scheme": "file"}}),
    *(
        ("InitializeParams", json.loads(file.read_text()))
        for file in files("pytest_lsp").joinpath("clients").iterdir()
        if file.name.endswith(".json")
    ),
]
MALFORMED = [
    ("HoverParams", {"textDocument": DOCUMENT}),
    ("Position", {"line": -1, "character": 0}),
    ("Diagnostic", {**DIAGNOSTIC, "relatedInformation": [{"message": "without a place"}]}),
]


def converted(how):
    pickled = pickle.dumps(types.CodeLens(types.Range(types.Position(1, 2), types.Position(3, 4))))
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name("converting.py"), how],
        input=json.dumps([WELL_FORMED + MALFORMED, pickled.hex()]),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return json.loads(done.stdout)


def test_messages_and_fields_are_those_of_plain_lsprotocol():
    (plain, all_classes), (late, finished) = converted("plain"), converted("late")

    assert late == plain
    refused = [outcome == "ClassValidationError" for outcome in late["messages"]]
    assert refused == [False] * len(WELL_FORMED) + [True] * len(MALFORMED)
    assert finished < all_classes / 3
