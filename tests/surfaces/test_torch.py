"""Each public callable of the parts of torch that we model is modelled, harmless, or a gap.

The names come from the real library, so a new one fails here unless it leaves a gap.
"""

import inspect
import textwrap
import warnings

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, parametrize, prune, rnn, stateless

from tapecheck.incremental.programs import Programs, Reader
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.containers import collect
from tapecheck.libraries.torch.operators import table
from tapecheck.libraries.torch.tensor import conversions, factories, methods
from tapecheck.libraries.torch.usage_of_unknowns import known_tensor
from tapecheck.runs import running
from tapecheck.runs.scenarios import Entry, Scenario

SETUP = """
import torch
from torch import nn
layer, other = nn.Linear(4, 4), nn.Linear(4, 4)
x = torch.rand(4, 4)
optimizer = torch.optim.SGD(layer.parameters(), lr=0.1)
def hook(*args): pass
"""
DDP = nn.parallel.DistributedDataParallel
RECEIVERS = {
    nn.Module: "nn.Module()",
    nn.Sequential: "nn.Sequential(layer)",
    nn.ModuleList: "nn.ModuleList([layer])",
    nn.ModuleDict: "nn.ModuleDict({'a': layer})",
    nn.ParameterList: "nn.ParameterList([layer.weight])",
    nn.ParameterDict: "nn.ParameterDict({'a': layer.weight})",
    DDP: "nn.parallel.DistributedDataParallel(layer)",
    torch.optim.Optimizer: "optimizer",
    torch.amp.GradScaler: "torch.amp.GradScaler('cpu')",
}


def calls(text):
    """From a name to a call of it, given calls or bare names that are parted by semicolons."""
    listed = (call.strip() for call in text.split(";"))
    return {call.partition("(")[0]: call if "(" in call else f"{call}()" for call in listed}


MODELLED = {
    nn.Module: calls("""add_module('b', other); register_module('b', other); apply(hook); bfloat16;
        double; float; half; type(torch.float64); to('cpu'); cpu; cuda; ipu; mtia; xpu; buffers;
        children; modules; parameters; named_buffers; named_children; named_modules;
        named_parameters; eval; train; get_buffer('training'); get_parameter('training');
        get_submodule(''); set_submodule('b', other); load_state_dict({}); state_dict;
        register_backward_hook(hook); register_forward_hook(hook); register_forward_pre_hook(hook);
        register_full_backward_hook(hook); register_full_backward_pre_hook(hook);
        register_buffer('b', x); register_parameter('b', other.weight);
        requires_grad_; zero_grad; compile"""),
    nn.Sequential: calls("append(other); extend([other]); insert(0, other); pop(0); forward(x)"),
    nn.ModuleList: calls("append(other); extend([other]); insert(0, other); pop(0)"),
    nn.ModuleDict: calls("clear; items; keys; values; pop('a'); update({'b': other})"),
    nn.ParameterList: calls("append(x); extend([x])"),
    nn.ParameterDict: calls("""clear; copy; fromkeys(['b']); get('a'); items; keys; values;
        pop('a'); popitem; setdefault('b', x); update({'b': x})"""),
    DDP: calls("forward(x)"),
    torch.optim.Optimizer: calls("""add_param_group({'params': [other.weight]}); step; zero_grad;
        register_step_pre_hook(hook); register_step_post_hook(hook)"""),
    torch.amp.GradScaler: calls("scale(x); step(optimizer)"),
}
HARMLESS = {
    nn.Module: calls("extra_repr; share_memory"),
    DDP: calls("join; no_sync; will_sync_module_buffers"),
    torch.optim.Optimizer: calls("state_dict; load_state_dict(optimizer.state_dict())"),
    torch.amp.GradScaler: calls("""get_backoff_factor; get_growth_factor; get_growth_interval;
        get_scale; is_enabled; set_backoff_factor(0.5); set_growth_factor(2.0);
        set_growth_interval(9); state_dict; load_state_dict(receiver.state_dict());
        unscale_(optimizer); update"""),
}
TENSOR_MODELLED = {
    *conversions.METHODS,
    *factories.METHODS,
    *calls("""backward; detach; detach_; dim; is_floating_point; is_inference; item; ndimension;
        nelement; numel; numpy; register_hook; register_post_accumulate_grad_hook; requires_grad_;
        resize_; resize_as_; retain_grad; size; tolist; zero_"""),
}
TENSOR_HARMLESS = {*methods.QUESTIONS, "record_stream", "share_memory_"}
UTILITIES_MODELLED = calls("""spectral_norm(layer); weight_norm(layer);
    prune.global_unstructured([(layer, 'weight')], nn.utils.prune.Identity);
    prune.identity(layer, 'bias');
    parametrizations.spectral_norm(layer); parametrizations.weight_norm(layer)""")
UTILITIES_HARMLESS = calls("""clip_grad_norm(layer.parameters(), 1); get_total_norm([layer.weight]);
    clip_grad_norm_(layer.parameters(), 1); clip_grad_value_(layer.parameters(), 1);
    clip_grads_with_norm_(layer.parameters(), 1, x.sum()); parametrize.is_parametrized(layer);
    prune.is_pruned(layer)""")


def public_methods(cls):
    return [n for n in dir(cls) if n[0] != "_" and inspect.isroutine(getattr(cls, n))]


def public_functions(module):
    prefix = module.__name__.removeprefix("torch.nn.utils").lstrip(".")
    return [
        f"{prefix}.{name}".lstrip(".")
        for name, value in vars(module).items()
        if name[0] != "_" and inspect.isfunction(value)
        if value.__module__.startswith("torch.nn.utils")
    ]


METHODS = [(cls, name) for cls in RECEIVERS for name in public_methods(cls)]
UTILITIES = [
    name
    for module in (nn.utils, parametrize, parametrizations, prune, rnn, stateless)
    for name in public_functions(module)
]


@pytest.fixture
def analyse(tmp_path):
    def variables_and_gaps(text):
        (path := tmp_path / "main.py").write_text(SETUP + text)
        reader = Reader(Programs([tmp_path], None, False), path, ())
        run = running.run(Scenario(Entry(path)), reader, lambda: False)
        assert run.is_complete
        return run.vm.frame.scope.names, run.vm

    return variables_and_gaps


def executed(text, variables=None):
    with warnings.catch_warnings(action="ignore"):
        exec(text if variables else SETUP + text, variables := variables or {})
    return variables


def declared(declarations, cls):
    inherited = declarations[nn.Module] if issubclass(cls, nn.Module) else {}
    return inherited | declarations.get(cls, {})


@pytest.mark.parametrize("cls, name", METHODS, ids=[f"{c.__name__}.{n}" for c, n in METHODS])
def test_a_method_is_modelled_or_harmless_or_a_gap(cls, name, analyse):
    known = declared(MODELLED, cls) | declared(HARMLESS, cls)
    call = known.get(name, f"{name}(other)")
    names, vm = analyse(f"layer(x).sum().backward()\nreceiver = {RECEIVERS[cls]}\nreceiver.{call}")
    if name in known:
        assert not vm.gaps.gaps
        return
    assert not vm.gaps.has(gaps.PYTHON_ERROR)
    is_optimizer = cls is torch.optim.Optimizer
    touched = names["layer"].peek("weight").gradient if is_optimizer else names["receiver"]
    assert touched.gap in vm.gaps.gaps
    assert names["other"].gap in vm.gaps.gaps


def test_only_real_names_are_declared():
    for declarations in (MODELLED, HARMLESS):
        for cls, named in declarations.items():
            assert set(named) <= set(public_methods(cls))
    assert set(public_methods(torch.Tensor)) >= TENSOR_MODELLED | TENSOR_HARMLESS
    assert {*UTILITIES_MODELLED, *UTILITIES_HARMLESS} <= set(UTILITIES)


@pytest.mark.parametrize("name", public_methods(torch.Tensor))
def test_a_tensor_method_is_measured_or_modelled_or_harmless_or_a_gap(name, analyse):
    if name in TENSOR_MODELLED | TENSOR_HARMLESS:
        assert name in methods.METHODS
    elif name in methods.METHODS or table.operator(f"torch.Tensor.{name}") is None:
        names, vm = analyse(f"receiver = layer(x)\nresult = receiver.{name}(other.weight)")
        receiver, result = names["receiver"], known_tensor(names["result"])
        if name.endswith("_") or name == "module_load":
            assert receiver.gap in vm.gaps.gaps
        else:  # it leaves its operands alone, and what it gives may come from them
            assert result.node.assumption.gap in vm.gaps.gaps
            assert result.node.parents == [receiver.node, names["other"].peek("weight").accumulator]


def test_no_attribute_of_a_tensor_is_taken_for_a_method():
    attributes = {name for name in dir(torch.Tensor) if name[0] != "_"}
    assert attributes - set(public_methods(torch.Tensor)) <= {
        *methods.ATTRIBUTES,
        *methods.PROPERTIES,
    }


@pytest.mark.parametrize("name", UTILITIES)
def test_a_utility_is_modelled_or_harmless_or_a_gap(name, analyse):
    known = UTILITIES_MODELLED | UTILITIES_HARMLESS
    names, vm = analyse(f"nn.utils.{known.get(name, f'{name}(layer, other)')}")
    if name in known:
        assert not vm.gaps.gaps
    else:
        assert names["layer"].gap in vm.gaps.gaps
        assert names["other"].gap in vm.gaps.gaps


@pytest.mark.parametrize(
    "statement",
    [
        "torch.utils.swap_tensors(layer.weight, other.weight)",
        "layer.load_state_dict({'weight': other.weight}, assign=True)",
        "layer.weight.set_(other.weight)",
        "layer.weight.real = other.weight",
    ],
)
def test_what_replaces_memory_is_a_gap_on_both_tensors(statement, analyse):
    names, vm = analyse(statement)
    assert all(names[name].peek("weight").gap in vm.gaps.gaps for name in ("layer", "other"))


HARMLESS_STATEMENTS = [
    *(f"layer.{call}" for call in HARMLESS[nn.Module].values()),
    *(f"optimizer.{call}" for call in HARMLESS[torch.optim.Optimizer].values()),
    *(f"receiver.{call}" for call in HARMLESS[torch.amp.GradScaler].values() if call != "update()"),
    "receiver.unscale_(optimizer); receiver.update()",
    *(f"nn.utils.{call}" for call in UTILITIES_HARMLESS.values()),
    "layer.weight.share_memory_()",
]


@pytest.mark.parametrize("statement", HARMLESS_STATEMENTS)
def test_what_is_declared_harmless_leaves_real_weights_alone(statement):
    variables = executed("receiver = torch.amp.GradScaler('cpu')")
    executed("receiver.scale(layer(x).sum()).backward()", variables)

    def state():
        held = [*variables["layer"].parameters(), *variables["optimizer"].param_groups[0]["params"]]
        return [(id(p), p._version, p.requires_grad, p.grad_fn, p.grad is None) for p in held]

    before = state()
    executed(statement, variables)
    assert state() == before


LAYERS = "a, b, c, d = [nn.Linear(4, 4) for _ in range(4)]\n"
PARAMETERS = "a, b, c, d = [nn.Parameter(torch.rand(4)) for _ in range(4)]\n"
OF_SEQUENCES = [
    *("box.append(d)", "box.extend([d, a])", "box[1] = d", "box[-1] = d", "box = box[1:]"),
    *("box = box[::-1]", "box += type(box)(); box += box[:1]"),
]
OF_LAYERS = [
    *("box.pop(-1)", "box.pop(0); box.append(d)", "box.pop(slice(0, 2))", "box.append(box.pop(1))"),
    *("box.insert(0, d)", "box.insert(2, d)", "box.insert(3, d)", "del box[1]", "del box[-2:]"),
    *("del box[::2]", "box = box + box[:2]", "box.append(a); box.pop(1)"),
]
OF_MAPPINGS = [
    *("box['d'] = d", "box['a'] = d", "del box['b']", "box['d'] = box.pop('a')", "box.clear()"),
    "box.update({'z': d, 'y': a})",
    "box.update([('z', d), ('y', a)])",
    "box.update(type(box)({'z': d}))",
]
NAMED = "from collections import OrderedDict\nbox = nn.Sequential(OrderedDict(p=a, q=b, r=c))"
CHANGES = [
    *(
        (LAYERS + start, change)
        for start in ("box = nn.Sequential(a, b, c)", "box = nn.ModuleList([a, b, c])")
        for change in OF_SEQUENCES + OF_LAYERS
    ),
    *(
        (LAYERS + "box = nn.Sequential(a, b, c)", change)
        for change in ("box = box * 2", "box = 2 * box", "box *= 3", "box.insert(-1, d)")
    ),
    *(
        (LAYERS + NAMED, change)
        for change in (
            *("box = box[1:]", "box.pop(0)", "box[1] = d", "box.q = d", "del box.q", "box.s = d"),
            *("box.s = d; box.pop(0)", "box._modules.pop('r')", "del box._modules['p']"),
            "box.add_module('s', d)",
        )
    ),
    *((LAYERS + "box = nn.ModuleDict({'c': c, 'a': a, 'b': b})", each) for each in OF_MAPPINGS),
    *((PARAMETERS + "box = nn.ParameterList([a, b, c])", change) for change in OF_SEQUENCES),
    *(
        (PARAMETERS + "box = nn.ParameterDict({'c': c, 'a': a, 'b': b})", change)
        for change in (
            *OF_MAPPINGS,
            *("box.popitem()", "box.setdefault('d', d)", "box.setdefault('a', d)"),
            *("box = box.copy()", "box = box | nn.ParameterDict({'d': d})"),
        )
    ),
]
REPORT = """
def letter(item):
    return [name for name, each in zip("abcd", (a, b, c, d)) if each is item][0]
is_mapping = isinstance(box, (nn.ModuleDict, nn.ParameterDict))
order = [letter(item) for item in (box.values() if is_mapping else box)] + [len(box)]
order += [name + letter(child) for name, child in box.named_children()]
"""


@pytest.mark.parametrize("start, change", CHANGES, ids=[f"{s.split()[-1]}{c}" for s, c in CHANGES])
def test_a_container_orders_its_items_as_torch_does(start, change, analyse):
    text = f"{start}\n{change}\n{REPORT}"
    names, vm = analyse(text)
    assert collect(vm, names["order"]).items == executed(text)["order"]
    assert not vm.gaps.gaps


@pytest.mark.parametrize(
    "change", ["box.pop(place)", "box.insert(place, other)", "box[place] = other"]
)
def test_a_change_at_an_unknown_place_leaves_no_layer_known(change, analyse):
    names, vm = analyse(
        textwrap.dedent(f"""
            box, place = nn.Sequential(layer, nn.Tanh()), int(input())
            {change}
            result = box(x)
        """)
    )
    assert names["result"].gap in vm.gaps.gaps
