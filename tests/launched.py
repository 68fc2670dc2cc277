"""Runs a script under the analysis as a launch starts it, and gives its variables as plain data."""

from tapecheck.incremental.programs import Programs, Reader
from tapecheck.interpreter.values.classes import Instance
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.objects import MISSING, Unknown
from tapecheck.runs import running
from tapecheck.runs.scenarios import Entry, Scenario
from tapecheck.source.launches.launch import Launch

UNKNOWN = "<unknown>"


def run_launched(folder, text, words=(), environment=(), found=False):
    (path := folder / "main.py").write_text(text, encoding="utf-8")
    found_in = folder / "README.md" if found else None
    launch = Launch(path, folder, tuple(words), tuple(dict(environment).items()), "", found_in)
    reader = Reader(Programs([folder], None, False), path, ())
    return running.run(Scenario(Entry(path), launch=launch), reader, lambda: False)


def variable(run, name):
    return plain(run.vm.importer.first.scope.names[name])


def plain(value):
    """A default that a further run may change stands for itself."""
    if isinstance(value, List):
        return [plain(item) for item in value.items]
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    if isinstance(value, Dict):
        return {key: plain(item) for key, item in value.entries.items()}
    if isinstance(value, Instance):
        return {name: plain(item) for name, item in value.attributes.items()}
    if isinstance(value, Unknown):
        return UNKNOWN if value.prior is MISSING else value.prior
    return value
