"""The containers and wrappers of `torch.nn`."""

from torch import Tensor
from torch.nn import Module, Parameter

from tapecheck import forward_in_sequence, is_seen, registered, unknown, unmodelled


class _Listing(Module):
    def __len__(self):
        return len(self._members)

    def __iter__(self):
        return iter(self._members)

    def __getitem__(self, key):
        return self._members[key]

    def __setitem__(self, key, member):
        self._members[key] = member

    def __delitem__(self, key):
        del self._members[key]

    def __contains__(self, key):
        return key in self._members


class ModuleList(_Listing):
    def __init__(self, modules=None):
        self._members = []
        if modules is not None:
            self._members.extend(modules)

    def __getitem__(self, key):
        member = self._members[key]
        return ModuleList(member) if is_seen(member) and isinstance(member, list) else member

    def __iadd__(self, modules):
        return self.extend(modules)

    def __add__(self, modules):
        return ModuleList([*self, *modules])

    def append(self, module):
        self._members.append(module)
        return self

    def extend(self, modules):
        self._members.extend(modules)
        return self

    def insert(self, index, module):
        self._members.insert(index, module)

    def pop(self, index):
        return self._members.pop(index)

    def add_module(self, name, module):
        self._members.append(module)


class ModuleDict(_Listing):
    def __init__(self, modules=None):
        self._members = {}
        if modules is not None:
            self._members.update(modules)

    def __getattr__(self, name):
        return self._members[name] if name in list(self._members) else unmodelled(self, name)

    def add_module(self, name, module):
        self._members[name] = module

    def update(self, modules):
        self._members.update(modules)

    def keys(self):
        return self._members.keys()

    def values(self):
        return self._members.values()

    def items(self):
        return self._members.items()


def _as_parameter(value):
    is_plain = is_seen(value) and isinstance(value, Tensor) and not isinstance(value, Parameter)
    return Parameter(value) if is_plain else value


class ParameterList(ModuleList):
    def __init__(self, values=None):
        super().__init__()
        if values is not None:
            self.extend(values)

    def __setitem__(self, key, value):
        self._members[key] = _as_parameter(value)

    def append(self, value):
        return super().append(_as_parameter(value))

    def extend(self, values):
        return super().extend([_as_parameter(value) for value in values])


class ParameterDict(ModuleDict):
    def __init__(self, parameters=None):
        super().__init__()
        if parameters is not None:
            self.update(parameters)

    def __setitem__(self, key, value):
        self._members[key] = _as_parameter(value)

    def update(self, parameters):
        self._members.update({key: _as_parameter(v) for key, v in dict(parameters).items()})


class Sequential(Module):
    def __init__(self, *modules):
        self._members = {}
        if len(modules) == 1 and is_seen(modules[0]) and isinstance(modules[0], dict):
            self._members.update(modules[0])
        else:
            self.extend(modules)

    def __getattr__(self, name):
        return self._members[name] if name in list(self._members) else unmodelled(self, name)

    def __len__(self):
        return len(self._members)

    def __iter__(self):
        return iter(self.children())

    def __getitem__(self, key):
        member = self.children()[key]
        return Sequential(*member) if is_seen(member) and isinstance(member, list) else member

    def __setitem__(self, index, module):
        self._members[list(self._members)[index]] = module

    def add_module(self, name, module):
        self._members[name if is_seen(name) else str(len(self._members))] = registered(module)

    def append(self, module):
        self._members[str(len(self._members))] = module
        return self

    def extend(self, modules):
        for module in modules:
            self._members[str(len(self._members))] = module
        return self

    def forward(self, input):
        return forward_in_sequence(self, input)


class DataParallel(Module):
    def __init__(self, module, *args, **kwargs):
        self.module = module

    def forward(self, *args, **kwargs):
        return self.module(*args, **kwargs)

    def parameters(self):
        return self.module.parameters()

    def no_sync(self):
        return unknown()


class DistributedDataParallel(DataParallel):
    pass


def data_parallel(module, inputs, *args, **kwargs):
    return module(*inputs) if is_seen(inputs) and isinstance(inputs, tuple) else module(inputs)
