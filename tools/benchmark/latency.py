"""The time from an edit to its diagnostics. Servers take turns, so all see the same load."""

from __future__ import annotations

import asyncio
import math
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from time import perf_counter

from tools.benchmark.client import Server, running
from tools.benchmark.edits import Script
from tools.benchmark.programs import TAPECHECK, Command
from tools.benchmark.tables import Row

PAUSE_SECONDS = 0.1  # between keystrokes
EDITS_FOR_A_LATE_ONE = 10
ABOUT_AN_OLD_GRAPH = ("backward-twice", "saved-tensor-modified")


@dataclass
class Timed:
    """One server on one file, in milliseconds."""

    first_answer: float
    edits: list[float] = field(default_factory=list)
    right: int = 0
    final: list[float] = field(default_factory=list)  # until a finding of a later iteration shows

    @property
    def figures(self) -> dict[str, float]:
        return {
            "edit": statistics.median(self.edits),
            "p95": statistics.quantiles(self.edits, n=20, method="inclusive")[-1],
            "first answer": self.first_answer,
        }


async def measure(script: Script, commands: dict[str, Command], edits: int) -> dict[str, Timed]:
    path, servers, timed = script.path, dict[str, Server](), dict[str, Timed]()
    async with AsyncExitStack() as stack:
        for name, command in commands.items():
            began = perf_counter()
            server = servers[name] = await stack.enter_async_context(running(command, path.parent))
            server.open(path, script.text)
            await server.codes(path)
            timed[name] = Timed(milliseconds_since(began))
        for edit in map(script.edit, range(edits)):
            for name, server in servers.items():
                await asyncio.sleep(PAUSE_SECONDS)
                began = perf_counter()
                server.change(path, edit.text)
                codes = await server.codes(path)
                timed[name].edits.append(milliseconds_since(began))
                timed[name].right += edit.is_answered_by(codes)
        late_edits = math.ceil(edits / EDITS_FOR_A_LATE_ONE)
        timed[TAPECHECK].final = await _until_final(script, servers[TAPECHECK], late_edits)
    return timed


async def _until_final(script: Script, server: Server, edits: int) -> list[float]:
    """A first answer may be provisional. Empty if some finding never shows, or never goes."""
    path, samples = script.path, []
    server.change(path, script.text)
    server.save(path)  # the answer to a save is complete
    usual = Counter(await server.codes(path))

    def is_new(codes: list[object]) -> bool:
        return any((Counter(codes) - usual)[code] for code in ABOUT_AN_OLD_GRAPH)

    for number in range(edits):
        await asyncio.sleep(PAUSE_SECONDS)
        began = perf_counter()
        server.change(path, script.carrying(number))
        if not await server.comes_to_show(path, is_new):
            return []
        samples.append(milliseconds_since(began))
        server.change(path, script.text)
        if not await server.comes_to_show(path, lambda codes: not is_new(codes)):
            return []
    return samples


def milliseconds_since(began: float) -> float:
    return 1000 * (perf_counter() - began)


def rows(script: Script, timed: dict[str, Timed]) -> Iterator[Row]:
    ours = timed[TAPECHECK]
    for name, one in timed.items():
        row: dict[str, object] = {"file": script.title, "lines": script.text.count("\n")}
        row |= {"server": name} | {f"{what}, ms": ms for what, ms in one.figures.items()}
        if one is ours:
            row["right"] = one.right / len(one.edits)
            row["final, ms"] = statistics.median(one.final) if one.final else "never"
        else:
            row |= {f"{what}, ratio": ratio for what, ratio in _ratios(ours, one).items()}
        yield row


def summary(files: Sequence[dict[str, Timed]]) -> Iterator[Row]:
    """Over the files, tapecheck's time as a multiple of each peer's."""
    right = min(timed[TAPECHECK].right / len(timed[TAPECHECK].edits) for timed in files)
    for peer in (name for name in files[0] if name != TAPECHECK):
        ratios = [_ratios(timed[TAPECHECK], timed[peer]) for timed in files]
        for which, choose in (("median", statistics.median), ("worst", max)):
            chosen = {f"{what}, ratio": choose([r[what] for r in ratios]) for what in ratios[0]}
            yield {"peer": peer, "file": which, **chosen, "least right": right}


def _ratios(ours: Timed, theirs: Timed) -> dict[str, float]:
    return {what: ms / theirs.figures[what] for what, ms in ours.figures.items()}
