"""A signal, or an output that cannot be written, ends the command and leaves nothing behind."""

import contextlib
import json
import os
import pty
import resource
import signal
import subprocess
import sys

import pytest

from command import CLEAN, TAPECHECK, WIDE_FIX, WRITTEN, contents, tapecheck, with_workers
from trees import plant

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and /dev/full")
each_signal = pytest.mark.parametrize(
    "number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT], ids=lambda number: number.name
)
THREE = {"a.py": WRITTEN, "b.py": CLEAN, "c.py": WRITTEN}


def heed_signals():
    """The tests may themselves have been started in the background, or under `nohup`."""
    for number in (signal.SIGHUP, signal.SIGINT):
        signal.signal(number, signal.SIG_DFL)


def signalled_after(step, number):
    return (
        "import os\n"
        f"step = os.{step}\n"
        f"os.{step} = lambda *arguments: (step(*arguments), os.kill(os.getpid(), {number}))\n"
    )


@each_signal
@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_a_signal_lets_one_fix_be_written_whole_and_starts_no_other(tmp_path, number, step):
    command = with_workers(1, prepare=WIDE_FIX + signalled_after(step, number))
    plant(tmp_path, THREE)
    done = tapecheck(tmp_path, "check", "--fix", command=command, preexec_fn=heed_signals)
    fixed = {"a.py": WRITTEN.replace("y += 1", "y = y + 1"), "b.py": "# too\n" + CLEAN}
    assert (done.returncode, done.stderr) == (128 + number, "")
    assert contents(tmp_path) == THREE | fixed


def test_a_hang_up_stays_ignored_under_nohup(tmp_path):
    command = "nohup", *with_workers(1, prepare=signalled_after("fsync", signal.SIGHUP))
    done = tapecheck(plant(tmp_path, THREE), "check", "--fix", command=command)
    assert (done.returncode, done.stderr.splitlines()[0]) == (0, "Applied 2 fixes to 2 files.")


BUSY_WORKERS = """\
import os
def busy(self, path):
    os.write(1, b"%d\\n" % os.getpid())
    sum(range(10**11))  # holds the interpreter's lock, so the worker cannot end itself
worker_processes.Workspace.check = busy
"""


@each_signal
@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to the command", "to its group"])
def test_no_worker_outlives_a_signal(tmp_path, number, send):
    plant(tmp_path, {f"{n}.py": CLEAN for n in range(8)})
    with subprocess.Popen(
        [*with_workers(2, prepare=BUSY_WORKERS), "check"],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=heed_signals,
    ) as command:
        workers = [int(command.stdout.readline()) for _ in range(2)]
        try:
            send(command.pid, number)
            status = command.wait(timeout=120)
        finally:
            left = [worker for worker in workers if os.path.exists(f"/proc/{worker}")]
            if left:
                os.killpg(command.pid, signal.SIGKILL)
        assert (status, left, command.stderr.read()) == (128 + number, [], b"")


def test_a_signal_gives_the_terminal_its_cursor_back(tmp_path):
    plant(tmp_path, THREE)
    signalling = (
        "import os\nworker_processes.Workspace.check = lambda *_: os.kill(os.getpid(), 15)\n"
    )
    ours, theirs = pty.openpty()
    command = [*with_workers(1, prepare=signalling), "check"]
    with subprocess.Popen(command, cwd=tmp_path, env={"TERM": "xterm"}, stderr=theirs):
        os.close(theirs)
        output = b""
        with contextlib.suppress(OSError):  # how Linux says that the other end has closed
            while chunk := os.read(ours, 4096):
                output += chunk
    os.close(ours)
    hide, show = b"\x1b[?25l", b"\x1b[?25h"
    assert output.rindex(hide) < output.rindex(show)


def run(folder, arguments, data=WRITTEN, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    command = [TAPECHECK, *arguments.split()]
    return subprocess.run(command, cwd=folder, input=data, text=True, timeout=120, **options)


FULL = "error: cannot write to stdout: no space left on device\n"


@pytest.mark.parametrize(
    "arguments",
    [
        *(f"check --output-format {f}" for f in ("full", "concise", "json", "github", "sarif")),
        "check --diff",
        "check --fix -",
        "explain backward-twice",
        "graph a.py",
        "--version",
        "--help",
    ],
)
def test_a_full_disk_gets_one_line(tmp_path, arguments):
    with open("/dev/full", "w") as full:
        done = run(plant(tmp_path, {"a.py": WRITTEN}), arguments, stdout=full)
    assert (done.returncode, done.stderr) == (2, FULL)


def test_a_full_disk_ends_the_server(tmp_path):
    parameters = {"processId": None, "rootUri": None, "capabilities": {}}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": parameters})
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with (
        open("/dev/full", "w") as full,
        subprocess.Popen([TAPECHECK, "server"], cwd=tmp_path, stdout=full, **pipes) as server,
    ):
        server.stdin.write(f"Content-Length: {len(body)}\r\n\r\n{body}".encode())
        server.stdin.flush()
        assert (server.wait(timeout=120), server.stderr.read().decode()) == (2, FULL)


def test_output_that_is_cut_short_does_not_pass_for_the_fixed_code(tmp_path):
    with open(tmp_path / "out", "w") as out:
        done = run(
            tmp_path,
            "check --fix -",
            stdout=out,
            env={**os.environ, "PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20)),
        )
    assert (done.returncode, done.stderr) == (2, "error: cannot write to stdout: file too large\n")


def test_a_full_disk_under_stderr_is_not_taken_for_a_finding(tmp_path):
    with open("/dev/full", "w") as full:
        assert run(tmp_path, "check -", CLEAN, stderr=full).returncode == 2


def test_closed_streams(tmp_path):
    done = run(tmp_path, "check -", preexec_fn=lambda: os.close(1))
    assert (done.returncode, done.stderr) == (2, "error: cannot write to stdout: it is closed\n")
    assert run(tmp_path, "check -", CLEAN, preexec_fn=lambda: os.close(2)).returncode == 0


def test_a_reader_that_has_left_is_no_error(tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as pipe:
        done = run(tmp_path, "check -", stdout=pipe)
    assert (done.returncode, done.stderr) == (141, "")
