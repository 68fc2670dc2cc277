"""Programs in the syntax of recent Pythons, each with a spelling that every Python can run."""

import textwrap
from typing import NamedTuple

SETUP = """\
import torch
ms = [torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)]
x = torch.ones(2, requires_grad=True)
"""
TRAINS = """
    optimizer = torch.optim.SGD(NEW, lr=0.1)
    ms[1](ms[0](x)).sum().backward()
    optimizer.step()
"""
STEPS_TOO_EARLY = """
    optimizer = torch.optim.SGD(NEW, lr=0.1)
    loss = ms[1](ms[0](x)).sum()
    loss.backward(retain_graph=True)
    optimizer.step()  # error: saved-tensor-modified
    loss.backward()
"""
MERGES = """
    ds = [{"a": x, "b": x}, {"a": x.exp()}]
    merged = NEW
    merged["b"].sum().backward()
"""
SUMS = """
    hs = [[x.exp()], (x.sin(), x.cos())]
    total = sum(NEW)
    total.sum().backward()
"""


class Program(NamedTuple):
    since: tuple[int, int]
    new: str
    old: str
    template: str

    def spelled(self, spelling):
        return SETUP + textwrap.dedent(self.template).lstrip().replace("NEW", spelling)


PARAMETERS = "*m.parameters() for m in ms", "p for m in ms for p in m.parameters()"
DICTS = "{**d for d in ds}", "{k: v for d in ds for k, v in d.items()}"
PIECES = "*h for h in hs", "t for h in hs for t in h"
PROGRAMS = [
    *(
        Program((3, 15), *map(brackets.format, PARAMETERS), template)
        for brackets in ("[{}]", "({})", "list({{{}}})")
        for template in (TRAINS, STEPS_TOO_EARLY)
    ),
    Program((3, 15), *DICTS, MERGES),
    Program((3, 15), *DICTS, MERGES + '    merged["a"].numpy()  # error: needs-detach'),
    Program((3, 15), *PIECES, SUMS),
    Program((3, 15), *PIECES, SUMS + "    total.numpy()  # error: needs-detach"),
    Program(
        (3, 15),
        "lazy from torch import exp",
        "from torch import exp",
        "NEW\ny = exp(x)\ny += 1  # error: saved-tensor-modified\ny.sum().backward()",
    ),
    Program(
        (3, 14),
        't"{y.add_(1)!r} of {x}"',
        'f"{y.add_(1)!r} of {x}"',
        "y = x.exp()\ns = NEW  # error: saved-tensor-modified\ny.sum().backward()",
    ),
    Program(
        (3, 12),
        "type y = int",
        "y = int",
        "y = x.exp()\ny.sum().backward()\nNEW\ngetattr(y, 'numpy', int)()",
    ),
    Program(
        (3, 12),
        "def shift[T](y: T):",
        "def shift(y):",
        "NEW\n    y += 1  # error: saved-tensor-modified\n    return y\n"
        "shift(x.exp()).sum().backward()",
    ),
]
