"""Tracebacks as the real programs print them, and as they look after the way to us."""

import json
import re
import textwrap

import pytest

from crashes import INNER, PROJECT, STOPS, clues_of, log_of, places, refusal_of, stops_of
from tapecheck.source.tracebacks import excerpts
from tapecheck.source.tracebacks.outputs import log_of_notebook
from tapecheck.source.tracebacks.reading import holds_a_traceback
from trees import notebook_text, plant

FORWARD = [("engine.py", 7, "train_for_one_epoch"), ("nets/module.py", 10, "forward")]
CELLS = ("from engine import fit", "def go():\n    runs = 1\n    fit()", "seed = 2\ngo()")
IN_CELLS = [("run.ipynb", 6, "<module>"), ("run.ipynb", 4, "go"), *INNER]

# One process prints them all, since importing torch takes longer than the rest.
PRINTERS = """\
import contextlib, io, json, logging, sys, traceback
from concurrent.futures import ThreadPoolExecutor
import torch, tqdm
from engine import fit

def plain():
    import runpy
    runpy.run_path("train.py", run_name="__main__")

def progress():
    for _ in tqdm.tqdm(range(3), file=sys.stderr):
        fit()

def logged():
    try:
        fit()
    except RuntimeError:
        logging.exception("the step failed")

def reworded():
    try:
        fit()
    except RuntimeError as error:
        raise ValueError(f"epoch 1: {error}") from error

def cleanup():
    try:
        fit()
    finally:
        {}["missing"]

def grouped():
    try:
        fit()
    except RuntimeError as error:
        errors = [KeyError("other"), error]
    raise ExceptionGroup("workers", errors)

def threaded():
    ThreadPoolExecutor().submit(fit).result()

def replica():
    try:
        fit()
    except RuntimeError:
        wrapper = torch._utils.ExceptionWrapper(where="in replica 0 on device 0")
    wrapper.reraise()

def anomaly():
    with torch.autograd.set_detect_anomaly(True):
        fit()

def rich(width, file=None, **options):
    from rich.console import Console
    try:
        fit()
    except RuntimeError:
        console = Console(width=width, file=file, force_terminal=True)
        console.print_exception(width=width, **options)

def rich_in_ascii():
    file = io.TextIOWrapper(io.BytesIO(), "ascii", "replace", write_through=True)
    rich(100, file)
    print(file.buffer.getvalue().decode())

def ipython(mode, cells):
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config
    config = Config(HistoryManager={"enabled": False})
    shell = InteractiveShell.instance(config=config, ipython_dir=".ipython")
    shell.run_line_magic("xmode", mode)
    for cell in cells:
        shell.run_cell(cell, store_history=True)

def checkpointed():
    from torch.utils.checkpoint import checkpoint
    x = torch.ones(3, requires_grad=True)
    checkpoint(lambda x: x.exp().add_(1), x, use_reentrant=True).sum().backward()

def foreign():
    torch.ones(2) @ torch.ones(3)

cells = json.loads(sys.argv[1])
printers = {
    **{f.__name__: f for f in (plain, progress, logged, reworded, cleanup, grouped, threaded)},
    **{f.__name__: f for f in (replica, anomaly, rich_in_ascii, checkpointed, foreign)},
    "rich": lambda: rich(100),
    "rich_narrow": lambda: rich(36),
    "rich_wrapping": lambda: rich(36, word_wrap=True),
    "rich_locals": lambda: rich(100, show_locals=True),
    "rich_locals_beside": lambda: rich(220, show_locals=True),
    **{mode: lambda mode=mode: ipython(mode, cells) for mode in ("Context", "Plain", "Verbose")},
    "timed": lambda: ipython("Context", ["%%time\\nseed = 2\\ngo()"]),
}
logs = {}
for name, printer in printers.items():
    with contextlib.redirect_stdout(out := io.StringIO()), contextlib.redirect_stderr(out):
        try:
            printer()
        except Exception as error:
            traceback.print_exception(type(error), error, error.__traceback__.tb_next)
    logs[name] = out.getvalue()
with open("logs.json", "w") as file:
    json.dump(logs, file)
"""


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """From a copy of the project in another place."""
    root = plant(tmp_path_factory.mktemp("cluster"), PROJECT | {"printers.py": PRINTERS})
    assert log_of(root, "printers.py", json.dumps(CELLS)) == ""
    return json.loads((root / "logs.json").read_text())


@pytest.fixture
def root(tmp_path):
    return plant(tmp_path, PROJECT | {"printers.py": PRINTERS, "run.ipynb": notebook_text(*CELLS)})


def in_project(stops):
    return [stop for stop in stops if stop[0] != "printers.py"]


def assert_is_read(log, root, stops):
    assert in_project(stops_of(log, root)) == stops
    symptom = clues_of(log, root).symptom
    details = symptom.shape, symptom.output, symptom.version, symptom.expected_version
    assert (symptom.rules, details) == (("saved-tensor-modified",), ((5, 4), 0, 1, 0))
    assert symptom.node.startswith("Tanh")


LAYOUTS = {
    "plain": STOPS,
    **dict.fromkeys(["progress", "logged", "reworded", "cleanup", "grouped", "threaded"], INNER),
    **dict.fromkeys(["replica", "anomaly", "rich", "rich_narrow", "rich_wrapping"], INNER),
    **dict.fromkeys(["rich_locals", "rich_locals_beside", "rich_in_ascii"], INNER),
    **dict.fromkeys(["Context", "Plain", "Verbose"], IN_CELLS),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout(logs, root, layout):
    assert_is_read(logs[layout], root, LAYOUTS[layout])


def each_line(prefix):
    return lambda log: "".join(
        prefix.format(n=n, n2=f"{n % 60:02}") + line for n, line in enumerate(log.splitlines(True))
    )


def without_colours(log):
    return re.sub(r"\x1b\[[\d;]*m", "", log)


def in_turns(*logs):
    return "".join(map("".join, zip(*(log.splitlines(True) for log in logs), strict=True)))


def at_80_columns(log):
    lines = without_colours(log).splitlines()
    return "\n".join(line[i : i + 80] for line in lines for i in range(0, len(line) or 1, 80))


WAYS = {
    "rank": each_line("[rank3]: "),
    "torchrun": each_line("[default1]:[rank1]: "),
    "srun": each_line(" 7: "),
    "mpirun": each_line("[1,0]<stderr>:"),
    "ray": each_line("\x1b[36m(Trainer pid=71, ip=10.0.0.2)\x1b[0m "),
    "github": each_line("2026-03-01T10:00:{n2}.{n}Z "),
    "compose": each_line("trainer-1  | "),
    "logging": each_line("2026-03-01 10:00:{n2},{n} - stderr - ERROR - "),
    "kaggle": each_line("{n}.5s\t{n}\t"),
    "pdsh": each_line("gpu-node-3: [rank12]: "),
    "quoted": each_line("> "),
    "indented": each_line("    "),
    "crlf": lambda log: log.replace("\n", "\r\n"),
    "windows": lambda log: log.replace("/", "\\").replace("\\tmp", "C:\\Users\\Ana María"),
    "no indentation": lambda log: re.sub(r"(?m)^ +", "", without_colours(log)),
    "no header": lambda log: re.sub(r".*most recent call last.*\n", "", without_colours(log)),
    "double spacing": lambda log: log.replace("\n", "\n\n"),
    "tags eaten": lambda log: re.sub(r"<module>|__", "", log),
    "escapes lost": lambda log: log.replace("\x1b", ""),
    "fenced": lambda log: f"I get this:\n```\n{log}```\nAny idea? My loss is None.\n",
    "two labelled ranks": lambda log: in_turns(*(each_line(f"[rank{r}]: ")(log) for r in "01")),
    "among other output": lambda log: "Mean Error: 0.3\n 10%|█  | 1/10\r" * 50 + log + "Done\n",
}


@pytest.mark.parametrize("layout", ["plain", "rich", "Context"])
@pytest.mark.parametrize("way", WAYS)
def test_on_the_way(logs, root, layout, way):
    assert_is_read(WAYS[way](logs[layout]), root, LAYOUTS[layout])


def late_rank(lag):
    return lambda log: in_turns(log + "\n" * lag, "\n" * lag + log)


PLAIN_WAYS = {
    "one paragraph": lambda log: " ".join(log.split()),
    "typographic quotes": lambda log: re.sub(r'"([^"]*)"', r"“\1”", log),
    "two ranks": lambda log: in_turns(log, log),
    **{f"a rank {lag} lines late": late_rank(lag) for lag in range(1, 8)},
    "two ranks, in one line": lambda log: "".join(f"{s}{s}\n" for s in log.splitlines()),
    "json": lambda log: json.dumps({"level": "error", "exc_info": log}),
    "terminal width": at_80_columns,
    "no code": lambda log: re.sub(r"(?m)^    .*\n", "", log),
    "no error's name": lambda log: log.replace("RuntimeError: ", ""),
    "wrapped message": lambda log: re.sub("RuntimeError.*", lambda m: textwrap.fill(m[0]), log),
}


@pytest.mark.parametrize("way", PLAIN_WAYS)
def test_on_the_way_as_python_prints_it(logs, root, way):
    assert_is_read(PLAIN_WAYS[way](logs["plain"]), root, STOPS)


def as_before_ipython_8(log, cell):
    log = re.sub(r"Cell In\[(\d+)\], line \d+(?:, in (.*))?", cell, without_colours(log))
    return re.sub(r"File (\S+):\d+, in ", r"\1 in ", log)


@pytest.mark.parametrize(
    "cell",
    [
        lambda m: f"<ipython-input-{m[1]}-82ec354902a5> in {m[2] or '<module>()'}",
        lambda m: f"/tmp/ipykernel_23/39{m[1]}.py in {m[2] or '<module>'}",
        lambda m: f"Input In [{m[1]}], in {m[2] or '<cell line: 2>()'}",
        lambda m: f"[<ipython-input-{m[1]}-82e>](https://localhost:8080/#) in {m[2] or '<module>'}",
        lambda m: f"/home/ana/run.ipynb Cell {m[1]} line 2",
        lambda m: f" in {m[2] or ''}",
    ],
    ids=["colab", "kaggle", "8.0", "colab's links", "vs code", "markdown"],
)
def test_other_headings_of_cells(logs, root, cell):
    assert_is_read(as_before_ipython_8(logs["Context"], cell), root, IN_CELLS)


def test_line_numbers_that_are_links(logs, root):
    link = r"\1[\2](vscode-notebook-cell:?execution_count=3&line=\2)"
    log = re.sub(r"(?m)^([-> ]+)(\d+)", link, without_colours(logs["Context"]))
    assert_is_read(log, root, IN_CELLS)


def test_cell_under_a_magic(logs, root):
    plant(root, {"run.ipynb": notebook_text(*CELLS[:2], "%%time\nseed = 2\ngo()")})
    assert stops_of(logs["timed"], root)[-4:] == [("run.ipynb", 7, "<module>"), *IN_CELLS[1:]]


def test_outputs_of_a_saved_notebook(logs, root):
    notebook = json.loads(notebook_text(*CELLS))
    notebook["cells"][3]["outputs"] = [
        {"output_type": "stream", "name": "stdout", "text": ["epoch 1\n"]},
        {"output_type": "error", "traceback": logs["Context"].splitlines()},
    ]
    assert_is_read(log_of_notebook(json.dumps(notebook)), root, IN_CELLS)


@pytest.mark.parametrize("layout", ["reworded", "cleanup", "replica"])
def test_the_frames_of_a_wrapping_error_come_first(logs, root, layout):
    assert stops_of(logs[layout], root)[0][::2] == ("printers.py", layout)


def test_forward_trace(logs, root):
    warning, header, rest = logs["anomaly"].partition("Traceback (most recent")
    for log in (
        logs["anomaly"],
        header + rest.rstrip() + warning,
        each_line("0: ")(logs["anomaly"]),
    ):
        clues = clues_of(log, root)
        assert places(clues.forward, root)[-2:] == FORWARD
        assert clues.symptom.failed_node == "TanhBackward0"


def test_a_forward_trace_without_the_backwards_frames(logs, root):
    warning, _, rest = logs["anomaly"].partition("Traceback (most recent")
    assert clues_of(logs["anomaly"], root).shows_the_backward
    for start in ("RuntimeError", "loss.backward()"):
        clues = clues_of(warning + rest[rest.index(start) :], root)
        assert (places(clues.stops, root)[-2:], clues.shows_the_backward) == (FORWARD, False)


def test_a_checkpoints_backward(logs, root):
    for log in logs["checkpointed"], late_rank(3)(logs["checkpointed"]):
        assert clues_of(log, root).symptom.is_in_a_checkpoint
    assert not clues_of(logs["plain"], root).symptom.is_in_a_checkpoint


def test_the_forward_trace_of_an_earlier_run_is_not_taken(logs, root):
    clues = clues_of(logs["anomaly"] + logs["plain"], root)
    assert (clues.forward, clues.symptom.failed_node) == ((), "")


def test_autograds_error_is_taken_among_others(logs, root):
    interrupted = logs["foreign"].rpartition("RuntimeError")[0] + "KeyboardInterrupt\n"
    log = logs["foreign"] + interrupted + logs["plain"] + logs["foreign"]
    assert stops_of(log, root) == stops_of(logs["plain"], root)


def test_the_last_run_is_taken(logs, root):
    assert in_project(stops_of(logs["progress"] + logs["plain"], root)) == STOPS
    assert in_project(stops_of(logs["plain"] + logs["progress"], root)) == INNER


@pytest.mark.parametrize("style", ["auto", "long", "short", "native"])
def test_pytest(root, style):
    plant(root, {"test_fit.py": "from engine import fit\n\ndef test_fit():\n    fit()\n"})
    log = log_of(root, "-m", "pytest", f"--tb={style}", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    assert_is_read(log, root, [("test_fit.py", 4, "test_fit"), *INNER])


def test_spawn(root):
    launch = "import torch, engine\nif __name__ == '__main__':\n"
    plant(root, {"spawn.py": launch + "    torch.multiprocessing.spawn(engine.fit, nprocs=2)\n"})
    assert_is_read(log_of(root, "spawn.py"), root, [("spawn.py", 3, "<module>"), *INNER])


RANKS = """\
import torch
from torch.distributed.elastic.multiprocessing.errors import record
from engine import fit
torch.distributed.init_process_group("gloo")
torch.autograd.set_detect_anomaly(True)
torch.distributed.barrier()
record(fit)()
"""


def test_torchrun(root):
    plant(root, {"ranks.py": RANKS})
    alone = "--standalone", "--local-addr=127.0.0.1"
    log = log_of(
        root, "-m", "torch.distributed.run", *alone, "--nproc-per-node=2", "--tee=3", "ranks.py"
    )
    assert_is_read(log, root, [("ranks.py", 7, "<module>"), *INNER])
    assert places(clues_of(log, root).forward, root)[-2:] == FORWARD
    assert_is_read(log[log.index("ranks.py FAILED") :], root, INNER)


def test_hydra(root):
    main = "@hydra.main(version_base=None)\ndef main(config):\n    engine.fit()\nmain()\n"
    plant(root, {"app.py": "import hydra, engine\n" + main})
    assert_is_read(log_of(root, "app.py"), root, [("app.py", 4, "main"), *INNER])


LIGHTNING = """\
import lightning, torch

class Task(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.used, self.idle = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)

    def training_step(self, batch):
        return self.used(batch).sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())

trainer = lightning.Trainer(accelerator="cpu", strategy="ddp", devices=1, max_steps=3, logger=False)
trainer.fit(Task(), torch.utils.data.DataLoader(torch.ones(4, 2)))
"""


def test_lightning_rewords_ddps_message(root):
    clues = clues_of(log_of(plant(root, {"task.py": LIGHTNING}), "task.py"), root)
    assert places(clues.stops, root) == [("task.py", 15, "<module>")]
    assert clues.symptom.rules == ("ddp-unused-parameter",)


def test_a_traceback_anywhere_in_a_long_log(logs, root, monkeypatch):
    monkeypatch.setattr(excerpts, "BLOCK_SIZE", size := 2000)
    noise = "step 7: ValueError: skipped a sample\n"
    for lines in range(300, 300 + size // len(noise) + 1):
        assert_is_read(noise * lines + logs["plain"] + noise * 300, root, STOPS)


def test_only_the_surroundings_of_a_long_logs_traceback_are_kept(logs):
    log = (noise := "loss 0.25\n" * 1_000_000) + logs["plain"] + noise
    kept = excerpts.excerpt(excerpts.blocks_of(log), lambda text: "inplace" in text)
    assert logs["plain"] in kept
    assert len(kept) <= 5 * excerpts.BLOCK_SIZE + 1


def test_a_log_past_the_limit(logs, root, monkeypatch):
    monkeypatch.setattr(excerpts, "MAX_LOG_SIZE", len(logs["plain"]) - 1)
    assert refusal_of(logs["plain"], root) == (excerpts.LOG_TOO_LARGE, False)


def test_nothing_to_search(logs, root):
    frames, name, message = logs["plain"].partition("RuntimeError")
    for log, words, has_a_traceback in [
        ("", "holds no traceback", False),
        (PRINTERS, "holds no traceback", False),
        (logs["plain"].encode("utf-16").decode(errors="replace"), "not in UTF-8", False),
        (name + message, "`tapecheck explain saved-tensor-modified`", False),
        (frames + "socket.timeout: timed out", "knows: socket.timeout: timed out", True),
        (frames + "KeyboardInterrupt: ", "knows: KeyboardInterrupt", True),
        (frames, "ends before its error", False),
        (logs["foreign"], "not one of autograd's that tapecheck knows: RuntimeError: incons", True),
    ]:
        line, has = refusal_of(log, root)
        assert words in line
        assert has == has_a_traceback


def test_holds_a_traceback(logs):
    assert all(map(holds_a_traceback, logs.values()))
    assert not holds_a_traceback(PRINTERS)
