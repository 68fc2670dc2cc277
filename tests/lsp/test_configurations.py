import pytest

from tests.lsp.editor import loud

pytestmark = pytest.mark.asyncio(loop_scope="module")

PROGRAM = """\
import torch, yaml
config = yaml.safe_load(open("settings.yaml"))
y = torch.rand(2, requires_grad=True).exp().sum()
y.backward(retain_graph=True) if config["retain"] else y.backward()
y.backward()
"""


async def test_a_saved_configuration_is_noticed_and_is_a_related_place(start, tmp_path):
    editor, settings = await start(pulls=False), tmp_path / "settings.yaml"
    settings.write_text("retain: true\n")
    uri = editor.open(PROGRAM)
    await editor.pushed(uri, [])
    settings.write_text("# Mine.\nretain: false\n")
    await editor.pushed(uri, ["backward-twice"])
    [finding] = loud([each for each in editor.published if each.uri == uri][-1].diagnostics)
    place = finding.related_information[0].location
    assert (place.uri, place.range.start.line) == (settings.as_uri(), 1)
