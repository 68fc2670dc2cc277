"""The real server, on an analysis that stalls or fails when the text says so."""

import os
import time

from tapecheck.lsp import checking_process
from tapecheck.lsp.starting import serve
from tapecheck.workspace.report import Note, NoteKind, Report
from tapecheck.workspace.workspace import Cancelled, Workspace

real_check, real_flow = Workspace.check, Workspace.flow


def check(self, path, depth, cancelled):
    text = self.source(path).text
    while f"# stall {depth.name}" in text:
        path.with_suffix(".stalled").touch()
        if cancelled():
            raise Cancelled
        time.sleep(0.005)
    if "# raise" in text:
        raise ZeroDivisionError
    if "# die" in text:
        os._exit(1)
    if "# internal" in text:
        return Report(notes=(Note(NoteKind.INTERNAL, path, "a planted fault"),))
    return real_check(self, path, depth, cancelled)


def flow(self, backwards, cancelled):
    for source in (backward.span.source for backward in backwards):
        while "# stall flow" in source.text:
            source.path.with_suffix(".stalled").touch()
            if cancelled():
                raise Cancelled
            time.sleep(0.005)
    return real_flow(self, backwards, cancelled)


def why(self, log, near, cancelled):
    near.with_suffix(".stalled").touch()
    while not cancelled():
        time.sleep(0.005)
    raise Cancelled


Workspace.check, Workspace.flow, Workspace.why = check, flow, why
if __name__ == "__main__":
    checking_process.PROGRAM = (
        f"import runpy; _ = runpy.run_path({__file__!r}); {checking_process.PROGRAM}"
    )
    serve()
