"""`check --statistics`: how many findings each rule has."""

from __future__ import annotations

import json
from collections import Counter
from typing import TextIO

from tapecheck.cli.results import Outcome


def write_statistics(outcome: Outcome, output_format: str, stream: TextIO) -> None:
    counts = Counter(sorted(result.rule for result in outcome.results)).most_common()
    fixable = Counter(each.rule for each in outcome.results if each.fixes and each.fixes[0].safe)
    if output_format == "json":
        rows = [
            {
                "rule": rule,
                "count": count,
                "fixable": fixable[rule] == count,
                "fixable_count": fixable[rule],
            }
            for rule, count in counts
        ]
        print(json.dumps(rows, indent=2), file=stream)
        return
    width = len(str(counts[0][1])) if counts else 0
    for rule, count in counts:
        fixes = f"\t{fixable[rule]} with a safe fix" if fixable[rule] else ""
        print(f"{count:>{width}}\t{rule}{fixes}", file=stream)
