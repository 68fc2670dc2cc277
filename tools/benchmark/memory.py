"""A server's resident memory: on a project, and over a long day of edits."""

from __future__ import annotations

import asyncio
import json
from pathlib import Path

from tools.benchmark import generated
from tools.benchmark.client import Server, running
from tools.benchmark.edits import Script, read
from tools.benchmark.generated import planted
from tools.benchmark.processes import cost_of
from tools.benchmark.programs import TAPECHECK, CannotMeasure, Command
from tools.benchmark.tables import Row

SAMPLES = 10
SAMPLING_SECONDS = 0.2
LIBRARY_EDITS = 10
EDITS_BETWEEN_SAVES = 50  # a save asks for the full analysis


async def with_one_file(script: Script, commands: dict[str, Command]) -> list[Row]:
    resident = {}
    for name, command in commands.items():
        async with running(command, script.path.parent) as server:
            server.open(script.path, script.text)
            await server.codes(script.path)
            resident[name] = server.resident_megabytes()
    return [
        {"server": name, "MB": size, "tapecheck / this": resident[TAPECHECK] / size}
        for name, size in resident.items()
    ]


async def over_edits(script: Script, command: Command, edits: int) -> list[Row]:
    """Growth counts from the first sample, by which the caches have filled."""
    sampled = {-(-edits * n // SAMPLES) for n in range(1, SAMPLES + 1)}
    rows: list[Row] = []
    path, right, first = script.path, 0, 0.0
    async with running(command, path.parent) as server:
        server.open(path, script.text)
        await server.codes(path)
        for done in range(1, edits + 1):
            edit = script.edit(done)
            server.change(path, edit.text)
            if done % EDITS_BETWEEN_SAVES == 0:
                server.save(path)
            right += edit.is_answered_by(await server.codes(path))
            if done in sampled:
                size = server.resident_megabytes()
                first = first or size
                rows.append(
                    {"edits": done, "MB": size, "growth": size / first, "right": right / done}
                )
    return rows


async def over_project(folder: Path, command: Command) -> list[Row]:
    """Each script is opened, checked and closed in turn."""
    paths = sorted(
        path
        for path in folder.rglob("*.py")
        if not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
    async with running(command, folder) as server:
        sizes = [server.resident_megabytes()]
        for path in paths:
            server.open(path, read(path))
            await server.codes(path)
            sizes.append(server.resident_megabytes())
            server.close(path)
    return [
        {"folder": folder.name, "files": len(paths), "most MB": max(sizes), "last MB": sizes[-1]}
    ]


async def with_transformers(tapecheck: str, command: Command) -> list[Row]:
    """The most that the server holds as it checks, re-checks and hovers in such a script."""
    with planted(generated.WITH_TRANSFORMERS) as folder:
        script = Script(folder / "train.py")
        flow = cost_of([tapecheck, "flow", "--output-format", "json"], folder).output
        # Where the library is not installed, the model is unseen code and costs nothing.
        if (statuses := {entry["status"] for entry in json.loads(flow)}) != {"followed"}:
            raise CannotMeasure(f"Transformers was not followed from source: {statuses}")
        async with running(command, folder) as server:
            sizes, right = list[float](), 0
            sampling = asyncio.create_task(_sample(server, sizes))
            server.open(script.path, script.text)
            await server.codes(script.path)
            await server.hover(script.path, *script.loss_position)
            for edit in map(script.edit, range(LIBRARY_EDITS)):
                server.change(script.path, edit.text)
                server.save(script.path)
                right += edit.is_answered_by(await server.codes(script.path))
            await server.rests()
            sampling.cancel()
    return [{"most MB": max(sizes), "last MB": sizes[-1], "right": right / LIBRARY_EDITS}]


async def _sample(server: Server, sizes: list[float]) -> None:
    while True:
        sizes.append(server.resident_megabytes())
        await asyncio.sleep(SAMPLING_SECONDS)
