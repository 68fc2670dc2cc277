"""A project that is edited as in an editor, and compared with a fresh analysis at every check."""

from tapecheck.source.reading import decode
from tapecheck.workspace.workspace import Depth, Workspace
from trees import plant

# Without a branch, each entry point is one run: here the script, `warm_up` and `probe`.
FILES = {
    "train.py": """\
import torch
from layers import SCALE, squash

def warm_up():
    x = torch.ones(2, requires_grad=True)
    y = squash(x)
    y += 1
    y.sum().backward()

def probe():
    x = torch.ones(2, requires_grad=True)
    loss = (x * SCALE).sum()
    loss.backward()
    loss.backward(retain_graph=False)

def describe():
    return "never called"
""",
    "layers.py": """\
from base import activate

SCALE = 2
UNUSED = 3

def squash(x):
    return activate(x)

def stretch(x):
    return x * 5
""",
    "base.py": """\
def activate(x):
    return x.exp()
""",
}


class Project:
    def __init__(self, root, files, on_disk=False, depth=Depth.FULL):
        """The first file is the one that is checked. Edits go to buffers, unless `on_disk`."""
        self.root, self.texts, self.on_disk, self.depth = root, dict(files), on_disk, depth
        self.checked = root / next(iter(files))
        self.workspace = Workspace([plant(root, files)])
        self.first_runs = self.check()

    def replace(self, name, old, new):
        assert self.texts[name].count(old) == 1
        return self.write(name, self.texts[name].replace(old, new))

    def write(self, name, text):
        self.texts[name] = text
        if self.on_disk:
            plant(self.root, {name: text})
        else:
            self.workspace.open(decode(self.root / name, text.encode()))
        return self.check()

    def check(self):
        """The number of runs that it took."""
        before = self.workspace.runs_made
        self.report = self.workspace.check(self.checked, self.depth)
        fresh = Workspace([self.root])
        for name, text in {} if self.on_disk else self.texts.items():
            fresh.open(decode(self.root / name, text.encode()))
        assert _told(self.report) == _told(fresh.check(self.checked, self.depth))
        return self.workspace.runs_made - before

    @property
    def findings(self):
        return [(f.rule, f.culprit.span.position.line) for f in self.report.findings]


def _told(report):
    def place(p):
        return p.span.path, p.span.position, p.span.text, p.label, p.raises

    findings = [
        (f.rule, f.severity, f.message, f.advice, *map(place, (f.culprit, *f.related)))
        for f in report.findings
    ]
    return findings, [(note.kind, note.message) for note in report.notes]
