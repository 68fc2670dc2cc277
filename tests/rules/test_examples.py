"""Each script in examples/ fails as predicted, and runs once it is fixed."""

import shutil
from pathlib import Path

import pytest

import oracle
from snippets import covers, has_gradients
from tapecheck.source.reading import write
from tapecheck.workspace.workspace import Workspace

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.py"))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_the_example_fails_until_it_is_fixed(example, tmp_path):
    script = Path(shutil.copy(example, tmp_path))
    workspace = Workspace([tmp_path])
    [finding] = workspace.check(script).findings
    truth = oracle.run(script)
    assert (finding.severity, finding.rule) == ("error", truth.rule)
    assert any(covers(place, *truth.place) for place in (finding.culprit, *finding.related))

    write(workspace.source(script).edited(workspace.fixes(finding)[0].edits))
    fixed = oracle.run(script)
    assert fixed.message == ""
    assert all(map(has_gradients, fixed.gradients))
