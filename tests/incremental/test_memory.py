import gc

from tapecheck.source.text import SourceText
from tapecheck.workspace.workspace import Workspace
from tests.incremental.project import FILES
from trees import plant


def test_edits_leave_nothing_behind(tmp_path):
    workspace, path = Workspace([plant(tmp_path, FILES)]), tmp_path / "train.py"

    def objects_after(edits):
        for number in edits:
            text = FILES["train.py"].replace("probe", f"probe{number}")
            workspace.open(SourceText(path, text.replace("y += 1", f"y += {number}")))
            assert len(workspace.check(path).findings) == 2
        gc.collect()
        return len(gc.get_objects())

    settled = objects_after(range(20))
    assert objects_after(range(20, 120)) - settled < 100
