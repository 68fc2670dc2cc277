"""Measures another release of PyTorch with the reference's samples, and keeps what differs.

The other release's Python runs this module, to read the samples and write its table.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

from rules.probe.quirks import measure_quirks
from rules.probe.samples import Call, Samples
from rules.probe.table import TABLE_PATH, Json, measure_table
from tapecheck.libraries.torch.operators.table_facts import Casting

ROOT = TABLE_PATH.parent.parent
RELEASES = TABLE_PATH.parent / "releases"
CUDA_AUTOCAST_PATH = TABLE_PATH.parent / "devices" / "cuda_autocast.json"
SECTIONS = ("operators", "layers")
# Signatures change too, but say nothing of the tape.
COMPARED_FIELDS = ("variants", "cpu_autocast")


def measure_release(python: str, samples: Samples) -> Json:
    with tempfile.TemporaryDirectory() as folder:
        given, measured = Path(folder, "samples.pt"), Path(folder, "table.json")
        torch.save(_portable(samples), given)
        subprocess.run(
            [python, "-m", __name__, given, measured],
            env={**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "server")])},
            check=True,
        )
        table: Json = json.loads(measured.read_bytes())
    return table


def path_of(release: Json) -> Path:
    major, minor, *_ = release["torch"].split(".")
    return RELEASES / f"{major}.{minor}.json"


def _portable(samples: Samples) -> Samples:
    """Objects of torch's classes, tensors apart, mean nothing to another release."""
    return Samples(
        {name: calls for name, calls in samples.operators.items() if _is_plain(calls)},
        {name: calls for name, calls in samples.layers.items() if _is_plain(calls)},
    )


def _is_plain(value: object) -> bool:
    if isinstance(value, Call):
        return _is_plain([*value.positional, *value.keywords.values()])
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, torch.Tensor | torch.dtype | int | float | str)


def cuda_autocast(measured: Json) -> Json:
    """The names for each way of casting. One that is left out may have any operand cast."""
    entries = [pair for section in SECTIONS for pair in measured[section].items()]
    return {
        "torch": measured["torch"],
        "basis": "simulated with fake tensors, not measured on a GPU",
        "castings": {
            casting.value: [
                n for n, e in entries if e.get("cuda_autocast", "none") == casting.value
            ]
            for casting in Casting
            if casting is not Casting.OTHER
        },
    }


def differences(measured: Json) -> Json:
    reference = json.loads(TABLE_PATH.read_bytes())
    return {
        "torch": measured["torch"],
        "quirks": measured["quirks"],
        **{
            section: {
                name: changes
                for name, entry in measured[section].items()
                if name in reference[section]
                and (changes := _changed_fields(entry, reference[section][name]))
            }
            for section in SECTIONS
        },
    }


def _changed_fields(entry: Json, reference: Json) -> Json:
    """A field that the release lacks is null."""
    changed = [field for field in COMPARED_FIELDS if entry.get(field) != reference.get(field)]
    return {field: entry.get(field) for field in changed}


if __name__ == "__main__":
    devices = ["cpu", "cuda"] if torch.version.cuda else ["cpu"]
    found = measure_table(torch.load(sys.argv[1], weights_only=False), devices)
    found |= {"quirks": measure_quirks(), "devices": devices}
    Path(sys.argv[2]).write_text(json.dumps(found), "utf-8")
