"""`python -m rules.probe [PYTHON...]` writes the table, or how those Pythons' releases differ."""

import sys
from pathlib import Path

from rules.probe import releases
from rules.probe.layer_samples import layer_samples
from rules.probe.operator_samples import operator_samples
from rules.probe.samples import Samples
from rules.probe.table import TABLE_PATH, Json, measure_table, render


def all_samples() -> Samples:
    return Samples(operator_samples(), layer_samples())


def _write(path: Path, table: Json) -> None:
    path.write_text(render(table), encoding="utf-8", newline="\n")
    print(f"Wrote {path}")


if __name__ == "__main__":
    samples = all_samples()
    for python in sys.argv[1:]:
        measured = releases.measure_release(python, samples)
        _write(releases.path_of(measured), releases.differences(measured))
        if "cuda" in measured["devices"]:
            _write(releases.CUDA_AUTOCAST_PATH, releases.cuda_autocast(measured))
    if not sys.argv[1:]:
        _write(TABLE_PATH, measure_table(samples))
