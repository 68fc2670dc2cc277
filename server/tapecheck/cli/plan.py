"""The fixed texts, which are handed over so that no fix is left half applied."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tapecheck.cli.locations import shown_path
from tapecheck.cli.results import Remark
from tapecheck.source.replacing import Unwritable
from tapecheck.source.text import SourceText


@dataclass
class Plan:
    texts: dict[Path, SourceText] = field(default_factory=dict)
    fixes: list[frozenset[Path]] = field(default_factory=list)  # each as the files that it edits
    refused: set[Path] = field(default_factory=set)
    remarks: list[Remark] = field(default_factory=list)
    verb: str = "fixed"

    def add_fix(self, fixed: Sequence[SourceText]) -> None:
        self.texts |= {source.path: source for source in fixed}
        self.fixes.append(frozenset(source.path for source in fixed))

    def refuse(self, refusal: Unwritable) -> None:
        self.refused.add(refusal.path)
        self.remarks.append(Remark.failure(refusal.path, f"not {self.verb}: {refusal.cause}"))

    def deliver(self, hand_over: Callable[[list[SourceText]], object]) -> None:
        """`hand_over` takes the texts that share fixes. If it refuses them, they leave the plan."""
        for group in self._groups():
            try:
                hand_over([self.texts[path] for path in group])
            except Unwritable as refusal:
                self.refuse(refusal)
                self._drop(group, refusal.path)

    def _groups(self) -> list[list[Path]]:
        group_of: dict[Path, frozenset[Path]] = {}
        for files in self.fixes:
            joined = files.union(*(group_of.get(path, ()) for path in files))
            group_of |= dict.fromkeys(joined, joined)
        return sorted(sorted(group) for group in set(group_of.values()))

    def _drop(self, group: list[Path], blamed: Path) -> None:
        self.fixes = [files for files in self.fixes if files.isdisjoint(group)]
        for path in group:
            del self.texts[path]
            if path != blamed:
                self.refuse(Unwritable(path, f"it shares a fix with {shown_path(blamed)}"))
