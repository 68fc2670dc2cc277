"""Runs standard input as a notebook's cell, and prints its error as a kernel would save it."""

import json
import sys

from IPython.core.interactiveshell import InteractiveShell


class Kernel(InteractiveShell):
    def _showtraceback(self, kind, error, lines):
        saved = {"ename": kind.__name__, "evalue": str(error), "traceback": lines}
        print(json.dumps({"output_type": "error", **saved}))


Kernel.instance(colors="neutral").run_cell(sys.stdin.read(), store_history=True)
