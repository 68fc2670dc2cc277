import re
from pathlib import Path

import tapecheck.interpreter


def test_the_interpreter_names_nothing_of_torch():
    """`lint-imports` keeps out its models; this keeps out its names in strings."""
    folder = Path(tapecheck.interpreter.__file__).parent
    names = re.compile(r"""["'](torch\b|Tensor|Dataset|training|backward|detach|grad|data["'])""")
    files = sorted(folder.rglob("*.py"))
    assert files
    assert [file.name for file in files if names.search(file.read_text("utf-8"))] == []
