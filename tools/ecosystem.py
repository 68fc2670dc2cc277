"""Run two builds of tapecheck over folders of third-party code, and print what differs.

A build is a command, or `git:REVISION` of this project. A revision runs on this environment's
dependencies. Exit status: 0 when nothing differs, 1 when something does, 2 when a build failed.

    python -m tools.ecosystem git:main tapecheck ~/src/examples ~/src/timm

With `--gaps`, run one build, and rank the kinds of gap by the backward calls that they hinder.
Exit status: 0, or 2 when the build failed.

    python -m tools.ecosystem --gaps tapecheck ~/src/examples ~/src/timm
"""

from __future__ import annotations

import argparse
import io
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

PROJECT = Path(__file__).resolve().parents[1]
REMARK = re.compile(r"^(?:error|note): .*", re.MULTILINE)
STATUSES = ("followed", "partial", "unreached")
MOST_SHOWN_MESSAGES = 5  # for one kind of gap

Item = TypeVar("Item")


class BuildFailed(Exception):
    pass


class Finding(NamedTuple):
    place: str
    rule: str
    severity: str
    message: str
    related: tuple[tuple[str, str], ...]  # places and labels

    @classmethod
    def of(cls, found: dict[str, Any]) -> Finding:
        related = tuple((_place(other), other["message"]) for other in found["related"])
        return cls(_place(found), found["rule"], found["severity"], found["message"], related)

    @property
    def places(self) -> set[str]:
        return {self.place, *(place for place, _ in self.related)}

    def __str__(self) -> str:
        return f"{self.place}: {self.severity}[{self.rule}]: {self.message}"


def _place(place: dict[str, Any]) -> str:
    cell = "" if place["cell"] is None else f":cell {place['cell']}"
    return f"{place['path']}{cell}:{place['line']}:{place['column']}"


class Backward(NamedTuple):
    status: str
    gaps: frozenset[tuple[str, str]]  # kinds and messages

    @classmethod
    def of(cls, found: dict[str, Any]) -> Backward:
        return cls(found["status"], frozenset((g["kind"], g["message"]) for g in found["gaps"]))


class Output(NamedTuple):
    findings: list[Finding]
    remarks: list[str]  # on what was not checked, or not in full


@dataclass(frozen=True)
class Build:
    name: str
    command: list[str]
    environment: dict[str, str]

    def check(self, folder: Path, timeout: float) -> Output:
        return Output(*self._listed("check", Finding.of, folder, timeout))

    def flow(self, folder: Path, timeout: float) -> list[Backward]:
        return self._listed("flow", Backward.of, folder, timeout)[0]

    def _listed(
        self, action: str, read: Callable[[Any], Item], folder: Path, timeout: float
    ) -> tuple[list[Item], list[str]]:
        try:
            done = subprocess.run(
                [*self.command, action, "--output-format", "json"],
                cwd=folder,
                env=os.environ | self.environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=timeout,
            )
        except subprocess.TimeoutExpired:
            raise BuildFailed(f"`{self.name}` did not end in {timeout:g} s") from None
        try:
            items = [read(found) for found in json.loads(done.stdout)]
        except (ValueError, KeyError, TypeError):
            raise BuildFailed(
                f"`{self.name}` printed no list for `{action}`, and ended with {done.returncode}\n"
                + done.stderr.rstrip()
            ) from None
        return items, REMARK.findall(done.stderr)


def prepare(name: str, repository: Path, scratch: Path) -> Build:
    if name.startswith("git:"):
        packages = _export(repository, name.removeprefix("git:"), scratch)
        return Build(name, [sys.executable, "-P", "-m", "tapecheck"], {"PYTHONPATH": str(packages)})
    program, *arguments = shlex.split(name) or [""]
    if (found := shutil.which(program)) is None:
        raise BuildFailed(f"`{program}` is not a command; write a revision as git:REVISION")
    return Build(name, [os.path.abspath(found), *arguments], {})


def _export(repository: Path, revision: str, scratch: Path) -> Path:
    """A folder with the revision's packages, as they are laid out when installed."""
    command = ["git", "-C", str(repository), "archive", "--format=zip", revision]
    done = subprocess.run(command, capture_output=True)
    if done.returncode:
        raise BuildFailed(f"`git:{revision}`: {done.stderr.decode(errors='replace').strip()}")
    tree, packages = (Path(tempfile.mkdtemp(dir=scratch)) for _ in range(2))
    zipfile.ZipFile(io.BytesIO(done.stdout)).extractall(tree)
    try:
        project = tomllib.loads((tree / "pyproject.toml").read_text("utf-8"))
        for package, folder in project["tool"]["setuptools"]["package-dir"].items():
            (tree / folder).rename(packages / package)
    except (OSError, KeyError):
        raise BuildFailed(f"`git:{revision}` does not hold tapecheck's packages") from None
    return packages


def differences(before: Output, after: Output) -> Iterator[tuple[str, list[str]]]:
    """Each one's kind, and the lines that show it."""
    removed = list((Counter(before.findings) - Counter(after.findings)).elements())
    added = list((Counter(after.findings) - Counter(before.findings)).elements())
    # A finding whose culprit has moved is still the same one if it shares another place.
    for has_moved in (False, True):
        for old in removed[:]:
            for new in added:
                shared = old.places & new.places if has_moved else old.place == new.place
                if shared and old.rule == new.rule:
                    removed.remove(old)
                    added.remove(new)
                    yield "changed", _change(old, new)
                    break
    yield from (("removed", [f"- {finding}"]) for finding in removed)
    yield from (("added", [f"+ {finding}"]) for finding in added)
    for kind, sign, these, others in (
        ("not checked in full before", "-", before, after),
        ("not checked in full after", "+", after, before),
    ):
        yield from ((kind, [f"{sign} {r}"]) for r in these.remarks if r not in others.remarks)


def _change(old: Finding, new: Finding) -> list[str]:
    lines = []
    for sign, this, other in (("-", old, new), ("+", new, old)):
        lines.append(f"{sign} {this}")
        lines += (
            f"{sign}     {p}: {text}" for p, text in this.related if (p, text) not in other.related
        )
    return lines


def compare(builds: Sequence[Build], folders: Sequence[Path], timeout: float) -> int:
    totals, has_failed = Counter[str](), False
    for folder in folders:
        try:
            before, after = (build.check(folder, timeout) for build in builds)
        except BuildFailed as failure:
            print(f"## {folder}: {failure}\n", flush=True)
            has_failed = True
            continue
        counts = f"{len(before.findings)} findings before, {len(after.findings)} after"
        shared = len(set(before.remarks) & set(after.remarks))
        print(f"## {folder}: {counts}; {shared} errors or notes from both builds")
        for kind, lines in differences(before, after):
            totals[kind] += 1
            print(f"{kind}:", *lines, sep="\n  ")
        print(flush=True)
    summary = [f"{count} {kind}" for kind, count in totals.items()]
    print(", ".join(summary + ["a build failed"] * has_failed) or "no differences")
    return 2 if has_failed else int(bool(totals))


def _statuses(backwards: Sequence[Backward]) -> str:
    counts = Counter(backward.status for backward in backwards)
    return ", ".join(f"{counts[status]} {status}" for status in STATUSES)


def ranking(by_folder: Sequence[Sequence[Backward]]) -> Iterator[str]:
    """A backward counts once for each kind, and once for each message, that hinders it."""
    calls, folders = Counter[str](), Counter[str]()
    messages: dict[str, Counter[str]] = {}
    for backwards in by_folder:
        kinds = Counter(kind for each in backwards for kind in {kind for kind, _ in each.gaps})
        calls += kinds
        folders.update(kinds.keys())
        for kind, message in sorted(gap for each in backwards for gap in each.gaps):
            messages.setdefault(kind, Counter())[message] += 1
    yield "calls  folders  kind"
    for kind in sorted(calls, key=lambda kind: (-calls[kind], -folders[kind], kind)):
        yield f"{calls[kind]:5}  {folders[kind]:7}  {kind}"
        for message, count in messages[kind].most_common(MOST_SHOWN_MESSAGES):
            yield f"{count:5}{'':13}{message}"


def rank_gaps(build: Build, folders: Sequence[Path], timeout: float) -> int:
    by_folder: list[list[Backward]] = []
    for folder in folders:
        try:
            by_folder.append(build.flow(folder, timeout))
        except BuildFailed as failure:
            print(f"## {folder}: {failure}", flush=True)
        else:
            print(f"## {folder}: {_statuses(by_folder[-1])}", flush=True)
    print("", *ranking(by_folder), "", sep="\n")
    has_failed = len(by_folder) < len(folders)
    totals = _statuses([backward for backwards in by_folder for backward in backwards])
    print(totals + ", a build failed" * has_failed)
    return 2 if has_failed else 0


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m tools.ecosystem",
        usage="%(prog)s [options] (BEFORE AFTER | --gaps BUILD) FOLDER...",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("operands", nargs="+", help=argparse.SUPPRESS)
    parser.add_argument("--gaps", action="store_true", help="rank the gaps of one build")
    parser.add_argument("--repository", type=Path, default=PROJECT, help="where revisions are")
    parser.add_argument("--timeout", type=float, default=1800, help="seconds for each check")
    options = parser.parse_intermixed_args()
    count = 1 if options.gaps else 2
    names, folders = options.operands[:count], list(map(Path, options.operands[count:]))
    if not folders:
        parser.error("name at least one folder")
    for folder in folders:
        if not folder.is_dir():
            parser.error(f"{folder} is not a folder")
    with tempfile.TemporaryDirectory() as scratch:
        try:
            builds = [prepare(name, options.repository, Path(scratch)) for name in names]
        except BuildFailed as failure:
            parser.error(str(failure))
        if options.gaps:
            return rank_gaps(builds[0], folders, options.timeout)
        return compare(builds, folders, options.timeout)


if __name__ == "__main__":
    sys.exit(main())
