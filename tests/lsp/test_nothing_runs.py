import subprocess
import sys
import sysconfig
from pathlib import Path

from tests.lsp.editor import Editor, loud
from tests.lsp.planted import SCRIPT, plant


def test_the_traps_work(tmp_path):
    traces, _ = plant(tmp_path)
    subprocess.run([sys.executable, "-c", "import torch, compiled"], cwd=tmp_path, check=True)
    assert {trace.name for trace in traces.iterdir()} == {"torch", "compiled"}


async def test_the_server_runs_nothing_of_the_project(tmp_path):
    traces, environment = plant(tmp_path)
    command = (str(Path(sysconfig.get_path("scripts"), "tapecheck")), "server")
    editor = await Editor.start(command=command, cwd=tmp_path)
    try:
        editor.enter(tmp_path)
        editor.configure(environment=str(environment / "bin" / "python"))
        uri = editor.open(SCRIPT)
        finding = loud(await editor.pull(uri))[0]
        assert finding.code == "backward-twice"
        assert await editor.actions(uri, finding.range)
        await editor.hover(uri, editor.range_of(uri, "Base").start)
        await editor.hints(uri)
        assert (await editor.command("listProblems"))["findings"]
    finally:
        await editor.stop()
    assert list(traces.iterdir()) == []
