"""Networks from rows to rows, and what programs do to them before they train."""

from typing import NamedTuple

from tests.differential.learning.crossings import call, cross


class Network(NamedTuple):
    name: str
    layers: tuple[str, ...]  # the ways to its linear layers, such as `.layer1` or `[0]`


# What `__init__` does, and how `forward` uses it. Without a use, it is called.
MEMBERS = {
    ("{m} = {linear}", None): 10,
    ("{m} = nn.Sequential({linear}, nn.Tanh(), {linear})", None): 3,
    ("{m} = nn.LayerNorm({n})", None): 1,
    ("{m} = nn.BatchNorm1d({n})", None): 1,
    ("{m} = nn.utils.weight_norm({linear})", None): 0.3,
    ("{m} = nn.utils.parametrizations.spectral_norm({linear})", None): 0.3,
    ("{m} = {linear}", "{out} = F.linear({x}, {m}.weight)"): 1,
    ("{m} = {linear}", "{out} = F.linear({x}, {m}.weight.data, {m}.bias)"): 0.5,
    ("{m} = nn.GRU({n}, {n})", "{out} = {m}({x})[0]"): 0.7,
    ("{m} = nn.LSTM({n}, {n}, num_layers=2)", "{out} = {m}({x})[0]"): 0.3,
    ("{m} = nn.TransformerEncoderLayer({n}, 2, 8)", None): 0.3,
    ("{m} = nn.LSTMCell({n}, {n})", "{out}, _ = {m}({x})"): 0.5,
    ("{m} = nn.MultiheadAttention({n}, 2)", "{out} = {m}({x}, {x}, {x})[0]"): 0.7,
    ("{m} = nn.Conv1d(1, 1, 3, padding=1)", "{out} = {m}({x}.unsqueeze(1)).squeeze(1)"): 0.7,
    ("{m} = nn.Embedding({n}, {n})", "{out} = {m}({x}.argmax(1))"): 1,
    ("{m} = nn.Embedding({n}, {n})", "{out} = {x}.softmax(1) @ {m}.weight"): 0.5,
    ("{m} = nn.Embedding.from_pretrained(torch.eye({n}))", "{out} = {x} + {m}({x}.argmax(1))"): 0.3,
    ("{m} = [{linear} for _ in range(2)]", "{chain}"): 2,
    ("{m} = []\nfor _ in range(3):\n    {m}.append({linear})", "{chain}"): 1,
    ("{m} = nn.ModuleList([{linear} for _ in range(3)])", "{chain}"): 2,
    ("{m} = nn.ModuleList([{linear}] * 2)", "{chain}"): 0.5,
    ("{m} = nn.ModuleList({linear} for _ in range(3))", "{out} = {m}[1]({m}[0]({x}))"): 1,
    ("{m} = nn.ModuleList({linear} for _ in range(6))", "{chain}"): 0.5,
    ("{m} = dict(a={linear}, b={linear})", "{out} = {m}['a']({x}) + {m}['b']({x})"): 1,
    ("{m} = nn.ModuleDict(dict(a={linear}, b={linear}))", "{out} = {m}['a']({x})"): 1,
    ("{m} = nn.Parameter(torch.ones({n}))", "{out} = {x} * {m}"): 2,
    ("{m} = nn.Parameter(torch.ones({n}), requires_grad=False)", "{out} = {x} * {m}"): 0.5,
    ("{m} = nn.Parameter(torch.ones({n})).to(device)", "{out} = {x} * {m}"): 0.7,
    ("{m} = nn.Parameter(torch.ones({n}).double()).float()", "{out} = {x} + {m}"): 0.5,
    ("{m} = nn.Parameter(torch.ones({n})).unsqueeze(0)", "{out} = {x} + {m}"): 0.5,
    ("{m} = nn.Parameter(torch.ones(()))", "{out} = {x} * {m}.item()"): 0.5,
    ("{m} = torch.ones({n}, requires_grad=True)", "{out} = {x} * {m}"): 1,
    ("self.register_buffer('{name}', torch.ones({n}))", "{out} = {x} * {m}"): 0.5,
    ("self.register_parameter('{name}', nn.Parameter(torch.ones({n})))", "{out} = {x} * {m}"): 0.5,
    (
        "{m} = nn.ParameterList(nn.Parameter(torch.ones({n})) for _ in range(2))",
        "{out} = {x} * {m}[0] + {m}[1]",
    ): 0.7,
    ("{m} = [nn.Parameter(torch.ones({n})) for _ in range(2)]", "{out} = {x} * {m}[0]"): 0.7,
}


def linear(w):
    return f"nn.Linear({w.width}, {w.width}{w.pick('', '', '', ', bias=False')})"


def network(w, name):
    kind = w.weighted({"linear": 1, "sequence": 2, "class": 5})
    if kind == "linear":
        built, layers = linear(w), ()
    elif kind == "sequence":
        built, layers = f"nn.Sequential({linear(w)}, nn.Tanh(), {linear(w)})", ("[0]", "[2]")
    else:
        built, layers = _class(w)
    w.line(f"{name} = {built}{w.pick('', '', '.to(device)')}")
    return Network(name, layers)


def _class(w):
    name = w.name("Net")
    members = [("first", next(iter(MEMBERS)))]
    members += [(w.name("part"), w.weighted(MEMBERS)) for _ in range(w.pick(1, 2, 2, 3))]
    layers = [f".{member}" for member, (built, _) in members if built == "{m} = {linear}"]
    with w.definition(f"class {name}(nn.Module):"):
        with w.block("def __init__(self):"):
            w.line("super().__init__()")
            for member, (built, _) in members:
                w.line(built.format(m=f"self.{member}", name=member, n=w.width, linear=linear(w)))
            if len(layers) > 1 and w.chance(25):
                w.line(f"self{layers[1]}.weight = self{layers[0]}.weight")
        with w.block("def forward(self, x):"):
            x = w.declare("x", w.rows)
            for member, (_, use) in members:
                if not w.chance(8):
                    x = _use(w, f"self.{member}", use, x)
                if w.slips():
                    x = cross(w, x)
            w.line(f"return {x}.tanh()")
    return f"{name}()", tuple(layers)


def _use(w, member, use, x):
    if use is None:
        return call(w, member, x)
    out = w.name("h")
    chain = f"{out} = {x}\nfor layer in {member}:\n    {out} = layer({out})"
    w.line(use.format(m=member, x=x, out=out, chain=chain))
    return w.declare(out, w.rows)


def freeze(w, name, trains=False):
    each = f"for p in {name}.parameters():\n    "
    w.line(
        w.pick(
            f"{name}.requires_grad_({trains})",
            f"{each}p.requires_grad = {trains}",
            f"{each}p.requires_grad_({trains})",
        )
    )


def alter(w, networks):
    """Before or after the optimizers are built."""
    net, other = w.pick(*networks), w.pick(*networks)
    layer = net.name + w.pick(*net.layers or [""])
    named = f"for name, p in {net.name}.named_parameters():\n    "
    kind = w.weighted({"freeze": 3, "thaw": 1, "by name": 1.5, "tie": 1.5, "replace": 4, "load": 1})
    if kind in ("freeze", "thaw"):
        freeze(w, w.pick(net.name, layer, layer) if kind == "freeze" else net.name)
        if kind == "thaw":
            freeze(w, layer, trains=True)
    elif kind == "by name":
        test = w.pick("'bias' in name", "name.startswith(('first', '0'))", "'part' not in name")
        w.line(named + w.pick(f"p.requires_grad = {test}", f"p.requires_grad_(not {test})"))
    elif kind == "tie":
        tied = f"{other.name}{w.pick(*other.layers or [''])}.weight"
        w.line(f"{layer}.{w.pick('weight', 'weight', 'weight.data')} = {tied}")
    elif kind == "replace":
        fresh = w.pick(linear(w), linear(w), f"copy.deepcopy({layer})")
        weight = f"{layer}.weight = nn.Parameter(torch.eye({w.width}))"
        w.line(w.pick(f"{layer} = {fresh}", f"{layer} = {fresh}", weight))
    else:
        w.line(w.pick(f"{net.name}.load_state_dict({net.name}.state_dict())", f"{net.name}.eval()"))


def optimizer(w, name, networks):
    names = [net.name for net in networks]
    if w.slips() and networks[0].layers:
        names[0] += w.pick(*networks[0].layers)
    lists = " + ".join(f"list({each}.parameters())" for each in names)
    chained = f"itertools.chain({', '.join(f'{each}.parameters()' for each in names)})"
    plain = f"{names[0]}.parameters()" if len(names) == 1 else w.pick(lists, chained)
    forms = {"plain": 6, "trainable": 2, "groups": 2, "added": 1, "decay": 1.5}
    form, later = w.weighted(forms), []
    if form == "trainable":
        given = w.pick(
            f"[p for p in {plain} if p.requires_grad]",
            f"filter(lambda p: p.requires_grad, {plain})",
        )
    elif form == "groups":
        given = f"[{', '.join(f'dict(params={each}.parameters(), lr=0.02)' for each in names)}]"
    elif form == "added":
        given, later = f"{names[0]}.parameters()", names[1:]
    elif form == "decay":
        given = _decay_groups(w, names)
    else:
        given = plain
    kind = w.pick("SGD", "SGD", "Adam", "AdamW", "RMSprop")
    w.line(f"{name} = torch.optim.{kind}({given}, lr=0.01)")
    w.line(*(f"{name}.add_param_group(dict(params={each}.parameters()))" for each in later))
    return name


def _decay_groups(w, names):
    decayed, spared = w.name("decayed"), w.name("spared")
    test = w.pick("name.endswith('bias')", "'bias' in name", "p.ndim < 2", "p.dim() == 1")
    w.line(f"{decayed}, {spared} = [], []")
    for each in names:
        with w.block(f"for name, p in {each}.named_parameters():"):
            w.line(f"if {test}:\n    {spared}.append(p)\nelse:\n    {decayed}.append(p)")
    groups = [f"dict(params={decayed}, weight_decay=0.1)", f"dict(params={spared})"]
    return f"[{', '.join(groups[: w.either(2, 1)])}]"
