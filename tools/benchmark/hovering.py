"""The time of a hover in one file, while the server checks another."""

from __future__ import annotations

import asyncio
import statistics
from pathlib import Path
from time import perf_counter

from tools.benchmark.client import Server, running
from tools.benchmark.edits import Script, read
from tools.benchmark.latency import PAUSE_SECONDS, milliseconds_since
from tools.benchmark.programs import CannotMeasure, Command
from tools.benchmark.tables import Row


async def measure(script: Script, other: Path, command: Command, hovers: int) -> list[Row]:
    """The busy hovers begin as `other` is opened, so it should take a few seconds to check."""
    async with running(command, script.path.parent) as server:
        server.open(script.path, script.text)
        await server.codes(script.path)
        if not await server.hover(script.path, *script.loss_position):
            raise CannotMeasure(f"there is no hover for the loss in {script.path}")
        await server.rests()
        idle = await _hovers(server, script, 3)
        server.open(other, read(other))
        server.ask_for_diagnostics(other)
        busy = await _hovers(server, script, hovers)
    median = statistics.median
    return [{"idle, ms": median(idle), "busy, ms": median(busy), "slowest, ms": max(busy)}]


async def _hovers(server: Server, script: Script, count: int) -> list[float]:
    samples = []
    for _ in range(count):
        await asyncio.sleep(PAUSE_SECONDS)
        began = perf_counter()
        await server.hover(script.path, *script.loss_position)
        samples.append(milliseconds_since(began))
    return samples
