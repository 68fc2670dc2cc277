"""`addict`, where a missing key gives an empty mapping that joins its parent once it is filled."""

from tapecheck import mapping_base, merge_settings, nested, plain_data


class Dict(mapping_base("plain")):
    _tapecheck_place = None

    def __init__(self, *args, **keywords):
        for source in [*args, keywords]:
            for key, value in dict(source or {}).items():
                self[key] = nested(self, value)

    def __missing__(self, key):
        child = type(self)()
        object.__setattr__(child, "_tapecheck_place", (self, key))
        return child

    def __getattr__(self, name):
        return self[name]

    def __setitem__(self, key, value):
        super().__setitem__(key, value)
        if self._tapecheck_place is not None:
            parent, name = self._tapecheck_place
            object.__setattr__(self, "_tapecheck_place", None)
            parent[name] = self

    def __setattr__(self, name, value):
        self[name] = value

    def update(self, *args, **keywords):
        merge_settings(self, dict(*args, **keywords))

    def to_dict(self):
        return plain_data(self)

    def copy(self):
        return type(self)(self)

    def deepcopy(self):
        return type(self)(plain_data(self))

    def freeze(self, *args):
        pass

    unfreeze = freeze
