"""Runs cells under real IPython."""

import oracle
from trees import plant

KERNEL = """
import builtins, os, sys
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

before = dict(vars(builtins))
config = Config(HistoryManager={{"enabled": False}})
shell = InteractiveShell.instance(config=config, ipython_dir=os.getcwd())
shell.extension_manager.load_extension("storemagic")

@shell.register_magic_function
def execute(line):
    exec(line, shell.user_ns)

shell.register_magic_function(lambda line, cell: exec(cell, shell.user_ns), "cell", "custom")
try:
    for cell in {cells!r}:
        shell.run_cell(cell).raise_error()
finally:
    InteractiveShell.clear_instance()
    for name in vars(builtins).keys() - before.keys():
        delattr(builtins, name)
"""


def raised_in_ipython(root, *cells):
    """The rule of the first failure, or None. `%execute` and `%%custom` run their code."""
    outcome = oracle.run(plant(root, {"kernel.py": KERNEL.format(cells=cells)}) / "kernel.py")
    assert outcome.rule != "other", outcome.message
    return outcome.rule
