import pytest

from tests.lsp import programs


@pytest.mark.parametrize(
    ("text", "layers", "rule"),
    [
        (programs.ONCE, "", None),
        (programs.TWICE, "", "backward-twice"),
        (programs.CARRIED, "", "backward-twice"),
        (programs.DEEP, "", None),
        (programs.DEEP_TWICE, "", "backward-twice"),
        (programs.DEEP_SHOWN, "", "needs-detach"),
        (programs.OPTIONAL, "", None),
        (
            programs.OPTIONAL.replace("parse_args()", "parse_args(['--again'])"),
            "",
            "backward-twice",
        ),
        (programs.USES_SQUASH, programs.SQUASH, "saved-tensor-modified"),
        (programs.USES_SQUASH, programs.SQUASH_MENDED, None),
        (
            programs.USES_SQUASH + programs.OWN_WRITE,
            programs.SQUASH_MENDED,
            "saved-tensor-modified",
        ),
        (programs.USES_SQUASH + programs.OWN_WRITE_MENDED, programs.SQUASH_MENDED, None),
    ],
)
def test_pytorch_agrees(torch_says, text, layers, rule):
    assert torch_says(text, layers=layers) == rule
