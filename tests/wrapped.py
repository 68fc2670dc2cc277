"""Snippets that train a small module in `DistributedDataParallel`."""

import textwrap

LOOP = """
for step in range(4):
    model(torch.rand(3, 4)).sum().backward()
"""


def program(built, forward, training=LOOP, wrapping="model = DDP(net)", before=""):
    """`net` has a `body`, beside what is built here."""

    def block(text, depth):
        return textwrap.indent(textwrap.dedent(text).strip("\n"), "    " * depth)

    return "\n".join(
        [
            "#- use process_group",
            "from torch.nn.parallel import DistributedDataParallel as DDP",
            "from torch.utils.checkpoint import checkpoint",
            block(before, 0),
            "class Net(nn.Module):\n    def __init__(self):\n        super().__init__()",
            "        self.body = nn.Linear(4, 4)",
            block(built, 2),
            "    def forward(self, x):",
            block(forward, 2),
            "net = Net()",
            block(wrapping, 0),
            block(training, 0),
        ]
    )


def with_edit(source, old, new):
    """As a diff."""
    return "\n".join(
        f"- {line}\n+ {line.replace(old, new)}" if old in line else f"  {line}"
        for line in source.split("\n")
    )
