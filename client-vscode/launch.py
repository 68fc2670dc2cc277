"""Starts the bundled server. Run with `python -I -S`, so that nothing else is on the path."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent / "dist" / "libraries"))

from tapecheck.lsp.starting import serve

serve()
