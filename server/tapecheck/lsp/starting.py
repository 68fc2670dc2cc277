"""Where the server's processes begin. They import the rest, and so decide how that is done."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn


def serve() -> NoReturn:
    with importing_quickly():
        from tapecheck.lsp import server
    server.serve()


def check_saved_files() -> None:
    with importing_quickly():
        from tapecheck.lsp import checking_process
    checking_process.serve()


@contextmanager
def importing_quickly() -> Iterator[None]:
    gc.disable()  # importing makes no garbage
    from tapecheck.lsp.late_types import import_unfinished

    import_unfinished()
    yield
    gc.freeze()  # or every full collection walks all that was imported
    gc.enable()
