"""The containers and wrappers of `torch.nn`."""

from contextlib import contextmanager

from torch import Tensor, is_grad_enabled
from torch.nn import Module, Parameter

from tapecheck import (
    buffer_broadcast,
    forward_in_sequence,
    hand_over,
    insert_layer,
    is_seen,
    layer_names,
    layers,
    number,
    reducer,
    registered,
    remove_layers,
    replace_layer,
    unknown,
    unmodelled,
)


class _Listing(Module):
    def __len__(self):
        return len(self._members)

    def __iter__(self):
        return iter(self._members)

    def __getitem__(self, key):
        return self._members[key]

    def __contains__(self, key):
        return key in self._members


class _List(_Listing):
    def __iadd__(self, members):
        return self.extend(members)


class ModuleList(_List):
    def __init__(self, modules=None):
        self._members = []
        if modules is not None:
            self._members.extend(modules)

    def __getitem__(self, idx):
        member = self._members[idx]
        return ModuleList(member) if _is_a(member, list) else member

    def __setitem__(self, idx, module):
        replace_layer(self, idx, module)

    def __delitem__(self, idx):
        remove_layers(self, idx)

    def __add__(self, other):
        return ModuleList([*self, *other])

    def append(self, module):
        self._members.append(module)
        return self

    def extend(self, modules):
        self._members.extend(modules)
        return self

    def insert(self, index, module):
        insert_layer(self, index, module)

    def pop(self, key):
        removed = self[key]
        remove_layers(self, key)
        return removed

    def add_module(self, name, module):
        self._members.append(module)


class _Mapping(_Listing):
    def __getattr__(self, name):
        return self._members[name] if name in list(self._members) else unmodelled(self, name)

    def __delitem__(self, key):
        self.pop(key)

    def pop(self, key):
        return self._members.pop(key) if is_seen(key) else hand_over(self)

    def clear(self):
        self._members.clear()

    def keys(self):
        return self._members.keys()

    def values(self):
        return self._members.values()

    def items(self):
        return self._members.items()


class ModuleDict(_Mapping):
    def __init__(self, modules=None):
        self._members = {}
        if modules is not None:
            self._members.update(modules)

    def __setitem__(self, key, module):
        self._members[key] = module

    def add_module(self, name, module):
        self._members[name] = module

    def update(self, modules):
        self._members.update(modules._members if _is_a(modules, ModuleDict) else modules)


def _is_a(value, kind):
    return is_seen(value) and isinstance(value, kind)


def _as_parameter(value):
    return Parameter(value) if _is_a(value, Tensor) and not isinstance(value, Parameter) else value


class ParameterList(_List):
    def __init__(self, values=None):
        self._members = []
        if values is not None:
            self.extend(values)

    def __getitem__(self, idx):
        member = self._members[idx]
        return ParameterList(member) if _is_a(member, list) else member

    def __setitem__(self, idx, param):
        if not is_seen(idx):
            hand_over(self, param)
        self._members[idx] = _as_parameter(param)

    def append(self, value):
        self._members.append(_as_parameter(value))
        return self

    def extend(self, values):
        self._members.extend([_as_parameter(value) for value in values])
        return self


class ParameterDict(_Mapping):
    def __init__(self, parameters=None):
        self._members = {}
        if parameters is not None:
            self.update(parameters)

    def __setitem__(self, key, value):
        self._members[key] = _as_parameter(value)

    def __reversed__(self):
        return reversed(list(self._members))

    def __or__(self, other):
        return self.copy().__ior__(other)

    def __ior__(self, other):
        self.update(other)
        return self

    def update(self, parameters):
        if _is_a(parameters, ParameterDict):
            parameters = parameters.items()
        elif is_seen(parameters) and type(parameters) is dict:
            parameters = sorted(parameters.items())
        self._members.update({key: _as_parameter(v) for key, v in dict(parameters).items()})

    def copy(self):
        return ParameterDict(self)

    def fromkeys(self, keys, default=None):
        return ParameterDict([(key, default) for key in keys])

    def get(self, key, default=None):
        return self._members.get(key, default)

    def popitem(self):
        return self._members.popitem()

    def setdefault(self, key, default=None):
        return self._members.setdefault(key, _as_parameter(default))


class Sequential(Module):
    def __init__(self, *modules):
        self._members = {}
        if len(modules) == 1 and _is_a(modules[0], dict):
            self._members.update(modules[0])
        else:
            self.extend(modules)

    def __getattr__(self, name):
        return self._members[name] if name in list(self._members) else unmodelled(self, name)

    def __len__(self):
        return len(layers(self))

    def __iter__(self):
        return iter(layers(self))

    def __getitem__(self, idx):
        chosen = layers(self)[idx]
        if not _is_a(chosen, list):
            return chosen
        if not is_seen(len(chosen)):
            return Sequential(*chosen)
        return Sequential(dict(zip(layer_names(self)[idx], chosen, strict=False)))

    def __setitem__(self, idx, module):
        replace_layer(self, idx, module)

    def __delitem__(self, idx):
        remove_layers(self, idx)

    def __add__(self, other):
        return Sequential(*self, *other)

    def __iadd__(self, other):
        return self.extend(list(other))

    def __mul__(self, other):
        return Sequential(*self).__imul__(other)

    __rmul__ = __mul__

    def __imul__(self, other):
        once = list(self)
        for _ in range(other - 1):
            self.extend(once)
        return self

    def add_module(self, name, module):
        self._members[name if is_seen(name) else str(len(self._members))] = registered(module)

    def append(self, module):
        self._members[str(len(self._members))] = module
        return self

    def extend(self, sequential):
        for module in sequential:
            self._members[str(len(self._members))] = module
        return self

    def insert(self, index, module):
        insert_layer(self, index, module)
        return self

    def pop(self, key):
        removed = self[key]
        remove_layers(self, key)
        return removed

    def forward(self, input):
        return forward_in_sequence(self, input)


def _cloned(value):
    if _is_a(value, Tensor):
        return value.clone()
    if not _is_a(value, (tuple, list, dict)):
        return value
    if type(value) is tuple:
        return tuple([_cloned(item) for item in value])
    if type(value) is list:
        return [_cloned(item) for item in value]
    if type(value) is dict:
        return {key: _cloned(item) for key, item in value.items()}
    return hand_over(value)


def _may_be_on(switch):
    return not is_seen(switch) or bool(switch)


def _is_on(switch):
    return is_seen(switch) and bool(switch)


class _Parallel(Module):
    _may_copy_outputs = False

    def forward(self, *args, **kwargs):
        output = self.module(*args, **kwargs)
        return _cloned(output) if self._may_copy_outputs else output

    def parameters(self, recurse=True):
        return self.module.parameters() if recurse else []

    def _unmodelled(self, *args, **kwargs):
        return hand_over(self, args, kwargs)

    scatter = gather = _unmodelled


class DataParallel(_Parallel):
    def __init__(self, module, device_ids=None, *args, **kwargs):
        self.module = module
        self._may_copy_outputs = device_ids is not None and _may_be_on(len(device_ids) > 1)

    replicate = parallel_apply = _Parallel._unmodelled


class DistributedDataParallel(_Parallel):
    def __init__(
        self,
        module,
        device_ids=None,
        output_device=None,
        dim=0,
        broadcast_buffers=True,
        *args,
        find_unused_parameters=False,
        static_graph=False,
        **kwargs,
    ):
        self.module = module
        self._may_copy_outputs = _may_be_on(find_unused_parameters) or _may_be_on(static_graph)
        self.broadcast_buffers = broadcast_buffers
        self.find_unused_parameters, self.static_graph = find_unused_parameters, static_graph
        self.require_backward_grad_sync = self.require_forward_param_sync = True
        self._broadcast = buffer_broadcast()
        self._reducer = reducer(module)
        # Releases differ in what comes at the positions of the two switches.
        if len(args) > 2 or "delay_all_reduce_named_params" in kwargs:
            self._reducer.lose_sight()

    def forward(self, *args, **kwargs):
        self._reducer.begin_forward(self)
        if _is_on(self.broadcast_buffers) and _is_on(self.require_forward_param_sync):
            self._broadcast(self.module)
        output = super().forward(*args, **kwargs)
        self.require_forward_param_sync = is_grad_enabled() and self.require_backward_grad_sync
        self._reducer.expect_backward(
            output, self.require_backward_grad_sync, self.find_unused_parameters, self.static_graph
        )
        return output

    def _set_static_graph(self):
        self.static_graph = self._may_copy_outputs = True

    @staticmethod
    def _set_params_and_buffers_to_ignore_for_model(module, params_and_buffers_to_ignore):
        module._ddp_params_and_buffers_to_ignore = params_and_buffers_to_ignore

    @property
    def reducer(self):
        self._reducer.lose_sight()
        return unknown()

    @contextmanager
    def no_sync(self):
        before, self.require_backward_grad_sync = self.require_backward_grad_sync, False
        yield
        self.require_backward_grad_sync = before

    def join(self, *args, **kwargs):
        return unknown()

    def will_sync_module_buffers(self):
        return number()

    join_hook = register_comm_hook = to_kwargs = _Parallel._unmodelled


def data_parallel(module, inputs, *args, **kwargs):
    return module(*inputs) if _is_a(inputs, tuple) else module(inputs)
