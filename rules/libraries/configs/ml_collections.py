"""`ml_collections`, with its flags."""

from types import SimpleNamespace

from absl.flags import FLAGS

from tapecheck import (
    converted,
    doubt_settings,
    is_seen,
    mapping_base,
    merge_settings,
    module_at,
    plain_data,
    unknown,
    uses_in,
)


class ConfigDict(mapping_base("nesting, and no dict")):
    def __init__(self, initial_dictionary=None, *args, **options):
        super().update(initial_dictionary)

    def __missing__(self, key):
        first, dot, rest = key.partition(".")
        return self[first][rest] if dot else {}[key]

    def __setitem__(self, key, value):
        if is_seen(key) and "." in key:
            first, _, rest = key.partition(".")
            self[first][rest] = value
        else:
            super().__setitem__(key, value)

    def update(self, *others, **keywords):
        for other in [*others, keywords]:
            merge_settings(self, other)

    def to_dict(self, *args, **options):
        return plain_data(self)

    def copy_and_resolve_references(self):
        return type(self)(plain_data(self))

    def get_ref(self, key):
        """What it refers to may change later."""
        return unknown()

    get_oneway_ref = get_ref

    def lock(self):
        return self

    unlock = unlocked = ignore_type = __enter__ = lock

    def __exit__(self, *details):
        pass


class FrozenConfigDict(ConfigDict): ...


def create(**keywords):
    return ConfigDict(keywords)


def placeholder(*args, **keywords):
    return None


def DEFINE_config_file(name, default=None, *args, **options):
    path = (dict(uses_in(None)).get("--" + name) or [default])[0]
    is_known = is_seen(path) and path is not None
    path, colon, argument = path.partition(":") if is_known else (unknown(), "", "")
    get_config = module_at(converted(path, "str"), "GET_CONFIG").get_config
    return DEFINE_config_dict(name, get_config(argument) if colon else get_config())


def DEFINE_config_dict(name, config, *args, **options):
    for flag, words in uses_in(None):
        key = flag.removeprefix("--" + name + ".")
        if key != flag and is_seen(config):
            if "[" in key:
                doubt_settings(config)
            else:
                config[key] = converted(words[0], type(config[key]).__name__) if words else True
    setattr(FLAGS, name, config)
    return SimpleNamespace(name=name, value=config)
