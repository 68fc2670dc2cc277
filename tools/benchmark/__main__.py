"""Measure tapecheck beside its peers, in one run, and print Markdown tables. Linux or macOS.

    python -m venv ../peers && ../peers/bin/pip install pyright ty ruff torch-preflight
    python -m tools.benchmark --peers ../peers/bin --latency train.py --check . --scaling

An edit adds a statement before the file's first backward call, and every second one repeats that
call. `right` is the share of answers that hold `backward-twice` for those edits and no others.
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
from pathlib import Path

import tapecheck
from tools.benchmark import batch, latency, memory, scaling
from tools.benchmark.edits import Script
from tools.benchmark.programs import TAPECHECK, CannotMeasure, Programs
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
    what = parser.add_argument_group("what to measure")
    for flag, metavar, meaning in (
        ("--latency", "FILE", "the time from an edit to its diagnostics"),
        ("--check", "FOLDER", "the command line's time"),
        ("--memory", "FILE", "each server's memory on a file, and tapecheck's over many edits"),
        ("--project-memory", "FOLDER", "tapecheck's memory as it visits every file"),
    ):
        what.add_argument(
            flag, nargs="+", default=[], type=_existing, metavar=metavar, help=meaning
        )
    what.add_argument("--scaling", action="store_true", help="ten times the file, and the project")
    for flag, least, default, meaning in (
        ("--latency-edits", 2, 40, "timed edits of each file"),
        ("--memory-edits", 1, 5000, "edits for --memory"),
        ("--repeats", 1, 3, "runs of each command, of which the median counts"),
        ("--models", 1, 20, "in the smaller generated code"),
    ):
        meaning += " (default: %(default)s)"
        parser.add_argument(flag, type=_at_least(least), default=default, metavar="N", help=meaning)
    return parser


def _measure(options: argparse.Namespace) -> None:
    programs = Programs(options.peers)
    # pip has compiled the peers, but not an editable install, and its cache may be switched off.
    compileall.compile_dir(Path(tapecheck.__file__).parent, quiet=1)
    servers, checkers = programs.servers(), programs.batch_checkers()
    timed, watched = ([*map(Script, paths)] for paths in (options.latency, options.memory))
    print(f"{platform.platform()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    print(f"Python {platform.python_version()}", *programs.versions(), sep=", ", flush=True)
    for script in timed:
        show("Edit to diagnostics", run(latency.measure(script, servers, options.latency_edits)))
    for folder in options.check:
        show("Checking a folder", batch.measure(folder, checkers, options.repeats))
    if options.scaling:
        show(
            "Scaling", [*scaling.measure(programs.find(TAPECHECK), options.models, options.repeats)]
        )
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
    if not any(wanted):
        parser.error("say what to measure")
    try:
        _measure(options)
    except (CannotMeasure, OSError, SyntaxError, subprocess.CalledProcessError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
