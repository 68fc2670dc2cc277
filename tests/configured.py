"""Compares what a program reads from its configuration with what the real libraries give it."""

from dataclasses import dataclass
from textwrap import dedent

import oracle
from tapecheck.incremental.programs import Programs, Reader
from tapecheck.interpreter.paths.chooser import resolve
from tapecheck.interpreter.values.classes import Instance
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.objects import Unknown
from tapecheck.runs import running
from tapecheck.runs.scenarios import Entry, Scenario
from tapecheck.source.launches.launch import Launch
from tapecheck.workspace.workspace import Workspace
from trees import plant

UNKNOWN = "<unknown>"


@dataclass
class Analysed:
    run: running.Run

    @property
    def result(self):
        return plain(self.run.vm.importer.first.scope.names["result"])

    @property
    def gaps(self):
        return [(gap.kind.name, gap.subject) for gap in self.run.vm.gaps.gaps]

    @property
    def flips(self):
        return [flip[1:] for flip in self.run.vm.chooser.alternatives]


def plain(value):
    value = resolve(value)
    if isinstance(value, Instance):
        value = value.contents or Dict(value.attributes)
    if isinstance(value, Dict):
        return {key: plain(item) for key, item in value.entries.items()}
    if isinstance(value, List):
        return [plain(item) for item in value.items]
    if isinstance(value, Unknown):
        return value.prior if isinstance(value.prior, bool | None) else UNKNOWN
    return tuple(map(plain, value)) if isinstance(value, tuple) else value


def lay_out(folder, program, files):
    texts = {**(files or {}), "main.py": program}
    plant(folder, {name: dedent(t) if isinstance(t, str) else t for name, t in texts.items()})
    return folder / "main.py"


def analysed(folder, program, files=None, arguments=None, environment=()):
    """With `arguments`, as a launch starts it."""
    script = lay_out(folder, program, files)
    launch = None if arguments is None else Launch(script, folder, tuple(arguments), environment)
    reader = Reader(Programs([folder], None, False), script, ())
    return Analysed(running.run(Scenario(Entry(script), launch=launch), reader, lambda: False))


def agrees(folder, program, files=None, arguments=None):
    """The program's variable `result` must be what it is when the program really runs."""
    ours = analysed(folder, program, files, arguments)
    real = oracle.run(folder / "main.py", arguments or ())
    assert real.message == "", real.message
    assert ours.run.is_complete, ours.gaps
    expected = real.names["result"]
    assert repr(ours.result) == repr(expected), f"\n{ours.result}\n{expected}\n{ours.gaps}"
    return ours


def findings(folder, program, files=None, raises=None, arguments=()):
    """`raises` is the rule that the program breaks when it really runs with these arguments."""
    script = lay_out(folder, program, files)
    real = oracle.run(script, arguments)
    assert real.rule == raises, real.message
    report = Workspace([folder]).check(script)
    assert not report.notes
    return report.findings
