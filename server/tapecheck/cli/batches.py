"""Which files one process checks together."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

# Neighbours share a batch, and so their imports. Small batches, the largest first, keep every
# core busy.
MAX_BATCH_FILES = 24  # a whole tree may have twice as many
BATCHES_PER_WORKER = 4
MOST_FILES_GROUPED_BY_CALLERS = 300  # finding those is work for one core

Batch = Sequence[Path]


def batches_of(
    files: Sequence[Path], workers: int, callers_of: Callable[[Path], list[Path]]
) -> list[Batch]:
    groups: list[Batch] = []
    if len(files) <= MOST_FILES_GROUPED_BY_CALLERS:
        groups += _sharing_runs(files, callers_of, len(files) // min(workers, 4) * 3 // 2)
    grouped = {file for group in groups for file in group}
    size = max(1, min(MAX_BATCH_FILES, len(files) // (workers * BATCHES_PER_WORKER)))
    by_folder = _by_folder([file for file in files if file not in grouped], size)
    return sorted(filter(None, [*groups, *by_folder]), key=_bytes_in, reverse=True)


def _sharing_runs(
    files: Sequence[Path], callers_of: Callable[[Path], list[Path]], most: int
) -> Iterator[Batch]:
    """A module's check takes its callers' runs, which another process would have to make again."""
    group_of = {file: [file] for file in files}
    for file in files:
        for caller in callers_of(file):
            own, other = group_of[file], group_of.get(caller)
            if other is not None and other is not own and len(own) + len(other) <= most:
                other += own
                group_of.update(dict.fromkeys(own, other))
    return (sorted(group) for file, group in group_of.items() if group[0] == file and group[1:])


def _by_folder(files: Sequence[Path], size: int, depth: int = 0) -> Iterator[Batch]:
    """Whole trees where they nearly fit, and else whole folders."""
    if len(files) <= size or (len(files) <= 2 * size and files[0].parent != files[-1].parent):
        yield files
        return
    by_folder: dict[tuple[str, ...], list[Path]] = {}
    for file in files:
        by_folder.setdefault(file.parts[:-1][depth : depth + 1], []).append(file)
    own = by_folder.pop((), [])
    yield from (own[start : start + size] for start in range(0, len(own), size))
    for inside in by_folder.values():
        yield from _by_folder(inside, size, depth + 1)


def _bytes_in(files: Sequence[Path]) -> int:
    return sum(os.path.getsize(file) for file in files if os.path.isfile(file))
