"""The `Config` and the `Registry` of mmengine, and of mmcv before it."""

from tapecheck import (
    doubt_settings,
    is_an_option,
    is_seen,
    mapping_base,
    merge_settings,
    named,
    plain_data,
    read_with_bases,
    registry,
    unknown,
    unmodelled,
)


class ConfigDict(mapping_base("nesting")):
    def update(self, *args, **keywords):
        merge_settings(self, dict(*args, **keywords))

    def copy(self):
        return ConfigDict(self)

    def to_dict(self):
        return plain_data(self)


class Config(ConfigDict):
    filename = text = pretty_text = unknown()

    def __init__(self, cfg_dict=None, *args, **keywords):
        for key, value in ConfigDict(cfg_dict).items():
            self[key] = value

    def __setitem__(self, key, value):
        super().__setitem__(key, ConfigDict(value=value).value)

    __setattr__ = __setitem__

    @staticmethod
    def fromfile(filename, *args, **keywords):
        data = read_with_bases(filename)
        return Config(data) if is_seen(data) else data

    def merge_from_dict(self, options, *args, **keywords):
        if not is_seen(options):
            if not is_an_option(options):  # which by default holds nothing
                doubt_settings(self)
            return
        for key, value in options.items():
            if not is_seen(key) or any(name.isdigit() for name in key.split(".")):
                doubt_settings(self)
                continue
            for name in reversed(key.split(".")):
                value = {name: value}
            merge_settings(self, value)

    def dump(self, *args, **keywords):
        return unknown()


class Registry:
    def __init__(self, name, build_func=None, parent=None, scope=None, locations=()):
        self.name, self.parent, self.scope = name, parent, scope
        self.build_func = build_func
        self.module_dict = self._module_dict = registry()
        self._tapecheck_locations = locations

    def register_module(self, name=None, force=False, module=None):
        def register(module):
            keys = name if isinstance(name, list) else [name or module.__name__]
            for key in keys:
                self.module_dict[key] = module
            return module

        return register if module is None else register(module)

    def get(self, key):
        if is_seen(key):
            for location in self._tapecheck_locations:
                named(location + ".__name__")  # so that its files are among those searched
        if not is_seen(key) or key in self.module_dict:
            return self.module_dict[key]
        if is_seen(self.parent) and self.parent is not None:
            return self.parent.get(key)
        return unmodelled(None, key)  # a module that has not run may register it

    def __contains__(self, key):
        return key in self.module_dict or unknown()

    def build(self, cfg, *args, **keywords):
        if self.build_func is not None:
            return self.build_func(cfg, *args, **keywords, registry=self)
        return build_from_cfg(cfg, self, *args, **keywords)


def build_from_cfg(cfg, registry, default_args=None):
    if not is_seen(cfg) or not isinstance(cfg, dict):
        return unmodelled(None, "build")(cfg, default_args)
    arguments = {**(default_args or {}), **cfg}
    arguments.pop("_scope_", None)
    kind = arguments.pop("type")
    is_a_name = not is_seen(kind) or isinstance(kind, str)
    return (registry.get(kind) if is_a_name else kind)(**arguments)


build_model_from_cfg = build_from_cfg
MODELS, DATASETS, TRANSFORMS, HOOKS = (Registry(name) for name in ("model", "data", "step", "hook"))
OPTIMIZERS, TASK_UTILS, METRICS = (Registry(name) for name in ("optimizer", "util", "metric"))
