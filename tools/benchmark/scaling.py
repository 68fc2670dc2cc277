"""How time and memory grow with ten times the findings, the layers, the configs or the project."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tools.benchmark import generated
from tools.benchmark.generated import Files, planted
from tools.benchmark.processes import Cost, cost_of
from tools.benchmark.programs import CannotMeasure
from tools.benchmark.tables import Row

GROWTH = 10
DEFAULT, JSON, FIX = "default", "json", "--fix"
ARGUMENTS = {DEFAULT: [], JSON: ["--output-format", "json"], FIX: ["--fix"]}
HEADLINE = re.compile(rb"\b(?:error|warning)\[")


class Shape(NamedTuple):
    name: str
    generate: Callable[[int], Files]
    size: float  # for each of `--models`
    outputs: tuple[str, ...] = (JSON,)
    has_one_bug: bool = False


SHAPES = (
    Shape("findings in functions", generated.one_file, 1, (DEFAULT, JSON, FIX)),
    # A run reports no more than 24 findings.
    Shape("findings in one script", generated.one_script, 0.4, (DEFAULT, JSON, FIX)),
    Shape("layers, written out", generated.layers, 2, has_one_bug=True),
    Shape("layers, in a loop", generated.repeated_layers, 2, has_one_bug=True),
    Shape("configs and launches", generated.configs, 1, has_one_bug=True),
    Shape("folders of a project", generated.project, 1, (JSON, FIX)),
)


def measure(tapecheck: str, models: int, repeats: int) -> Iterator[Row]:
    """Only the short runs are repeated: a long one evens out by itself."""
    for shape in SHAPES:
        size = math.ceil(shape.size * models)
        for output in shape.outputs:
            bugs, many = (1, 1) if shape.has_one_bug else (size, GROWTH * size)
            jobs = (generated.SMALLEST, 1), (shape.generate(size), bugs)
            rounds = [[_cost(tapecheck, output, *job) for job in jobs] for _ in range(repeats)]
            least, small = (
                sorted(costs, key=_cpu)[repeats // 2] for costs in zip(*rounds, strict=True)
            )
            large = _cost(tapecheck, output, shape.generate(GROWTH * size), many)
            # Starting up costs the same at any size, which flatters the plain ratio.
            work, more_work = (_cpu(cost) - _cpu(least) for cost in (small, large))
            yield {
                "ten times the": shape.name,
                "output": output,
                "size": f"{size} to {GROWTH * size}",
                "CPU seconds": f"{_cpu(small):.2f} to {_cpu(large):.2f}",
                "CPU ratio": _cpu(large) / _cpu(small),
                "without start-up": more_work / work if work > 0 else "",
                "peak MB": f"{small.peak_megabytes:.0f} to {large.peak_megabytes:.0f}",
                "memory ratio": large.peak_megabytes / small.peak_megabytes,
            }


def _cpu(cost: Cost) -> float:
    return cost.cpu_seconds


def _cost(tapecheck: str, output: str, files: Files, bugs: int) -> Cost:
    with planted(files) as folder:
        cost = cost_of([tapecheck, "check", *ARGUMENTS[output]], folder)
        is_edited = any((folder / name).read_text("utf-8") != text for name, text in files.items())
    if output == JSON:
        found = sum(bool(finding["fixes"]) for finding in json.loads(cost.output))
    else:
        found = len(HEADLINE.findall(cost.output))
    if (found, is_edited) != ((0, True) if output == FIX else (bugs, False)):
        raise CannotMeasure(f"`check` ({output}) reported {found} findings for {bugs} bugs")
    return cost
