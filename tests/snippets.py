"""Checks small annotated programs against both the analysis and real PyTorch.

A trailing `# error: RULE` (or `warning`, or `info`) marks a finding's culprit, and no other
finding is allowed. PyTorch must raise that rule at one of the finding's places, or run to the end
if no exception is predicted.

A snippet with lines that start with `-` and `+` is two programs, as in a diff. The second is the
corrected one: it must run, and get no finding.

    #- file NAME    starts another file; the first is main.py
    #- use NAME     stands for the lines of SETUPS[NAME]

A file with neither `import torch` nor `from torch import` gets IMPORTS.
"""

import re
import tempfile
import textwrap
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import forgiven
import oracle
import other_releases
from oracle import EXCEPTION_RULES
from tapecheck.libraries.torch.platforms import Platform
from tapecheck.workspace.workspace import Workspace
from trees import plant

IMPORTS = "import torch\nimport torch.nn.functional as F\nfrom torch import nn\n"
SETUPS = {
    "training": """
        model = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        batches = torch.rand(6, 2, 4)
        x = batches[0]
    """,
    "recurrence": """
        cell = nn.RNNCell(4, 4)
        optimizer = torch.optim.SGD(cell.parameters(), lr=0.1)
        batches = torch.rand(6, 2, 4)
        x, state = batches[0], torch.zeros(2, 4)
        def update(loss):
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    """,
    "gan": """
        generator = nn.Sequential(nn.Linear(4, 4), nn.Tanh())
        critic = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 1))
        generator_optimizer = torch.optim.SGD(generator.parameters(), lr=0.1)
        critic_optimizer = torch.optim.SGD(critic.parameters(), lr=0.1)
        batches = torch.rand(4, 2, 4)
    """,
    "process_group": """
        import os
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        store = torch.distributed.HashStore()
        torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
        x = torch.rand(3, 4)
    """,
    "leaves": """
        a = torch.rand(4, 4, requires_grad=True)
        b = torch.rand(4, 4, requires_grad=True)
        constant = torch.rand(4, 4)
    """,
}
MAY_BE_SILENT = {("warning", "scaler-misuse")}  # the test then shows the harm
ANNOTATION = re.compile(r"  # (error|warning|info): ([a-z-]+)$", re.MULTILINE)
DIFF_MARK = re.compile(r"^( *)([-+]) ")
LAUNCHER = """
import os, runpy
globals().update(runpy.run_path(os.path.abspath("main.py"), globals(), "__main__"))
"""


@dataclass
class Checked:
    findings: list
    outcome: oracle.Outcome
    corrected: oracle.Outcome | None

    @property
    def message(self):
        [finding] = self.findings
        return finding.message


def check(snippet, *, opened=None, unseen="", release=None):
    """`opened` is the only file to analyse. `unseen` is code that only the real run starts with.
    `release` is the torch that it is checked for, and run under."""
    before, after = _versions(snippet)
    return _check_both(_files(before), _files(after), opened, unseen, release)


def findings_for(snippet, settings=""):
    """Only the analysis, for a device or a release that we cannot run it on."""
    files = _files(next(_versions(snippet)))
    with _project({**files, "tapecheck.toml": settings}) as root:
        return _findings(Workspace([root]), root, files)


def judged(snippet, settings=""):
    """The rule of the one finding, and that which PyTorch raises. Each may be None."""
    [predicted] = [finding.rule for finding in findings_for(snippet, settings)] or [None]
    with _project(_files(next(_versions(snippet)))) as root:
        outcome = oracle.run(root / "main.py")
    assert outcome.rule != "other", outcome.message
    return predicted, outcome.rule


def check_no_error(snippet):
    """The program must run. It may get a warning, which says what it takes for granted."""
    files = _files(next(_versions(snippet)))
    with _project(files) as root:
        findings = _findings(Workspace([root]), root, files)
        assert oracle.run(root / "main.py").message == ""
    assert [finding.message for finding in findings if finding.severity == "error"] == []


def check_fragment(snippet, *, unseen):
    """The analysis gets the snippet indented and without imports. `unseen` defines the rest."""
    before, after = ({"main.py": textwrap.indent(text, "    ")} for text in _versions(snippet))
    return _check_both(before, after, None, unseen)


def check_fix(snippet, *, safe):
    """The preferred fix must make exactly the snippet's diff, and the result must still train."""
    before, after = map(_files, _versions(snippet))
    checked = _check_both(before, after, None, "")
    for style in (str, _tabs_and_crlf(before)):
        with _project(before, style) as root:
            workspace = Workspace([root])
            [finding] = _findings(workspace, root, before)
            fixes = workspace.fixes(finding)
            assert fixes, f"no fix for: {finding.message}"
            for name, text in after.items():
                fixed = workspace.source(root / name).edited(fixes[0].edits).text
                assert fixed == style(ANNOTATION.sub("", text)), f"{fixes[0].title}\n{fixed}"
            assert fixes[0].safe == safe, f"safe={fixes[0].safe}: {fixes[0].title}"
    if safe:
        assert _difference(before, after) is None
    if any(".step(" in text for text in after.values()):
        assert checked.corrected.gradients
        assert all(map(has_gradients, checked.corrected.gradients))
    return checked


def check_harm(snippet, *, script="main.py", arguments=()):
    """The diff must change what this command computes under PyTorch, and no safe fix may."""
    before, tempting = map(_files, _versions(snippet))
    _check_program(before, None, "")
    assert _difference(before, tempting, script, arguments)
    for fix, fixed in _fixed_versions(before):
        assert not (fix.safe and _difference(before, fixed, script, arguments)), fix.title


def check_unsafe(snippet):
    """The program must fail under PyTorch and get fixes, none of them safe."""
    files = _files(next(_versions(snippet)))
    with _project(files) as root:
        assert oracle.run(root / "main.py").rule in EXCEPTION_RULES
    fixes = [fix for fix, _ in _fixed_versions(files)]
    assert fixes
    assert [fix.title for fix in fixes if fix.safe] == []


def _fixed_versions(files):
    with _project(files) as root:
        workspace = Workspace([root])
        return [
            (fix, {name: workspace.source(root / name).edited(fix.edits).text for name in files})
            for finding in _findings(workspace, root, files)
            for fix in workspace.fixes(finding)
        ]


def _difference(before, after, script="main.py", arguments=()):
    """In what the two compute under PyTorch, with autograd's errors forgiven."""
    records = []
    for files in (before, after):
        with _project(files) as root:
            records.append(forgiven.run(root / script, arguments))
    assert records[0].outcome.message == ""
    return forgiven.first_difference(*records)


def offered(snippet):
    """The fixes for the snippet's one finding, best first."""
    check(snippet)
    files = _files(next(_versions(snippet)))
    with _project(files) as root:
        workspace = Workspace([root])
        [finding] = _findings(workspace, root, files)
        return workspace.fixes(finding)


def has_gradients(step):
    return any(gradient is not None and gradient.any() for gradient in step)


def covers(place, path, line):
    span = place.span
    return span.path == path and span.position.line <= line <= span.source.position(span.end).line


def _check_both(before, after, opened, unseen, release=None):
    corrected = None
    if after != before:
        plain = {name: ANNOTATION.sub("", text) for name, text in after.items()}
        _, corrected = _check_program(plain, opened, unseen, release)
    return Checked(*_check_program(before, opened, unseen, release), corrected)


def _check_program(files, opened, unseen, release=None):
    expected = {
        (name, number, *match.groups())
        for name, text in files.items()
        for number, line in enumerate(text.splitlines(), 1)
        if (match := ANNOTATION.search(line))
    }
    settings = {"tapecheck.toml": f'torch-version = "{release}"'} if release else {}
    with _project(files | settings) as root:
        findings = _findings(Workspace([root]), root, [opened] if opened else files)
        is_other = release not in (None, Platform().release)
        outcome = other_releases.run(release, root / "main.py") if is_other else _run(root, unseen)
    exceptions = {rule for *_, rule in expected if rule in EXCEPTION_RULES}
    may_run = not exceptions or all(mark[2:] in MAY_BE_SILENT for mark in expected)
    allowed = {*exceptions, *[None] * may_run}
    assert outcome.rule in allowed, f"PyTorch disagrees: {outcome.message or 'runs'}"
    found = {
        (span.path.relative_to(root).as_posix(), span.position.line, str(f.severity), f.rule)
        for f in findings
        for span in [f.culprit.span]
    }
    told = [f"{f.severity}[{f.rule}] at `{f.culprit.span.text}`: {f.message}" for f in findings]
    assert found == expected, f"expected {sorted(expected)}, found {sorted(found)} {told}"
    if outcome.rule and outcome.place[0].name != "launcher.py":
        places = (p for f in findings if f.rule == outcome.rule for p in (f.culprit, *f.related))
        assert any(covers(p, *outcome.place) for p in places), f"raises at {outcome.place}: {told}"
    return findings, outcome


def _findings(workspace, root, names):
    reports = [workspace.check(root / name) for name in names]
    assert not (notes := [note.message for report in reports for note in report.notes]), notes
    findings = (finding for report in reports for finding in report.findings)
    return list({(f.rule, f.culprit.span.path, f.culprit.span.start): f for f in findings}.values())


def _run(root, unseen):
    main = root / "main.py"
    if not unseen:
        return oracle.run(main)
    launcher = IMPORTS + _expanded(textwrap.dedent(unseen)) + LAUNCHER
    plant(root, {"main.py": textwrap.dedent(main.read_text("utf-8")), "launcher.py": launcher})
    return oracle.run(root / "launcher.py")


@contextmanager
def _project(files, style=str):
    with tempfile.TemporaryDirectory() as folder:
        plain = {name: style(ANNOTATION.sub("", text)) for name, text in files.items()}
        yield plant(Path(folder).resolve(), plain)


def _tabs_and_crlf(files):
    """Restyles a text. A program with no indented line shows no taste for tabs, and gets none."""
    unit = min(re.findall(r"(?m)^ +", "".join(files.values())), default=None)

    def restyle(text):
        if unit:
            text = re.sub(r"(?m)^ +", lambda indent: indent[0].replace(unit, "\t"), text)
        return text.replace("\n", "\r\n")

    return restyle


def _versions(snippet):
    """The program before and after its diff."""
    for other_mark in "+-":
        lines = [
            DIFF_MARK.sub(r"\1  ", line)
            for line in snippet.splitlines()
            if not ((mark := DIFF_MARK.match(line)) and mark[2] == other_mark)
        ]
        yield _expanded(textwrap.dedent("\n".join(lines)).strip("\n") + "\n")


def _expanded(text):
    return re.sub(r"(?m)^#- use (\w+)$", lambda use: textwrap.dedent(SETUPS[use[1]]).strip(), text)


def _files(text):
    parts = ["main.py", *re.split(r"(?m)^#- file (\S+)\n", text)]
    return {
        name: body if re.search(r"(?m)^(import torch|from torch import)", body) else IMPORTS + body
        for name, body in zip(parts[::2], parts[1::2], strict=True)
    }
