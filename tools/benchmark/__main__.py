"""Measure tapecheck beside its peers, in one run, and print Markdown tables. Linux or macOS.

    python -m venv ../peers && ../peers/bin/pip install pyright ty ruff torch-preflight
    python -m tools.benchmark --peers ../peers/bin --only ty --latency train.py --check . --scaling

An edit adds a statement before the file's first backward call, and every second one repeats that
call. `right` is the share of answers that hold `backward-twice` for those edits and no others.
`final` is the time until an answer, or a refresh, shows a bug that only a later iteration has: the
edit adds the earlier losses to that backward. A ratio is tapecheck's time divided by the peer's.
"""

from __future__ import annotations

import argparse
import compileall
import os
import platform
import subprocess
import sys
from asyncio import run
from collections.abc import Callable
from itertools import chain
from pathlib import Path

import tapecheck
from tools.benchmark import batch, hovering, latency, memory, scaling
from tools.benchmark.edits import Script
from tools.benchmark.programs import PEERS, TAPECHECK, CannotMeasure, Programs
from tools.benchmark.tables import show


def _existing(text: str) -> Path:
    if not os.path.exists(text):
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return Path(text).resolve()


def _at_least(least: int) -> Callable[[str], int]:
    def count(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return count


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m tools.benchmark",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "--peers", type=_existing, metavar="FOLDER", help="has their commands; default: no peers"
    )
    parser.add_argument(
        "--only", nargs="+", default=PEERS, choices=PEERS, help="these peers; default: all"
    )
    what = parser.add_argument_group("what to measure")
    what.add_argument(
        "--latency",
        nargs="+",
        action="append",
        default=[],
        type=_existing,
        metavar="FILE",
        help="the time from an edit to its diagnostics; repeat it for a summary of each group",
    )
    what.add_argument(
        "--hover",
        nargs=2,
        type=_existing,
        metavar=("FILE", "OTHER"),
        help="the time of a hover in FILE, while OTHER is being checked",
    )
    for flag, metavar, meaning in (
        ("--check", "FOLDER", "the command line's time"),
        ("--memory", "FILE", "each server's memory on a file, and tapecheck's over many edits"),
        ("--project-memory", "FOLDER", "tapecheck's memory as it visits every file"),
    ):
        what.add_argument(
            flag, nargs="+", default=[], type=_existing, metavar=metavar, help=meaning
        )
    what.add_argument(
        "--scaling", action="store_true", help="ten times the findings, layers, configs and project"
    )
    what.add_argument(
        "--transformers", action="store_true", help="the server's memory as it follows that library"
    )
    for flag, least, default, meaning in (
        ("--latency-edits", 2, 40, "timed edits of each file"),
        ("--memory-edits", 1, 5000, "edits for --memory"),
        ("--repeats", 1, 3, "runs of each command, of which the median counts"),
        ("--hovers", 1, 20, "timed hovers, a tenth of a second apart"),
        ("--models", 1, 5, "in the smaller generated code"),
    ):
        meaning += " (default: %(default)s)"
        parser.add_argument(flag, type=_at_least(least), default=default, metavar="N", help=meaning)
    return parser


def _measure(options: argparse.Namespace) -> None:
    programs = Programs(options.peers, options.only)
    # pip has compiled the peers, but not an editable install, and its cache may be switched off.
    compileall.compile_dir(Path(tapecheck.__file__).parent, quiet=1)
    servers, checkers = programs.servers(), programs.batch_checkers()
    watched, *groups = ([*map(Script, paths)] for paths in (options.memory, *options.latency))
    print(f"{platform.platform()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    print(f"Python {platform.python_version()}", *programs.versions(), sep=", ", flush=True)
    for scripts in groups:
        timed = [run(latency.measure(script, servers, options.latency_edits)) for script in scripts]
        show("Edit to diagnostics", [*chain.from_iterable(map(latency.rows, scripts, timed))])
        if len(servers) > 1:
            show("Over those files", [*latency.summary(timed)])
    if options.hover:
        script, other = Script(options.hover[0]), options.hover[1]
        rows = run(hovering.measure(script, other, servers[TAPECHECK], options.hovers))
        show(f"Hover in {script.title}, while {other.name} is checked", rows)
    for folder in options.check:
        show("Checking a folder", batch.measure(folder, checkers, options.repeats))
    if options.scaling:
        show(
            "Scaling", [*scaling.measure(programs.find(TAPECHECK), options.models, options.repeats)]
        )
    if options.transformers:
        rows = run(memory.with_transformers(programs.find(TAPECHECK), servers[TAPECHECK]))
        show("Memory with Transformers followed from source", rows)
    for script in watched:
        name, ours = script.path.name, servers[TAPECHECK]
        show(f"Memory with {name} open", run(memory.with_one_file(script, servers)))
        show(
            f"Memory as {name} is edited",
            run(memory.over_edits(script, ours, options.memory_edits)),
        )
    for folder in options.project_memory:
        show("Memory over a project", run(memory.over_project(folder, servers[TAPECHECK])))


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    wanted = options.latency, options.check, options.scaling, options.memory, options.project_memory
    if not (any(wanted) or options.hover or options.transformers):
        parser.error("say what to measure")
    try:
        _measure(options)
    except (CannotMeasure, OSError, SyntaxError, subprocess.CalledProcessError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
