"""`yacs`."""

from tapecheck import (
    decoded,
    doubt_settings,
    is_an_option,
    is_seen,
    mapping_base,
    merge_settings,
    module_at,
    parse_settings,
    plain_data,
    read_settings,
    unknown,
)


def _ignore(*args, **keywords):
    pass


class CfgNode(mapping_base("nesting")):
    def __init__(self, init_dict=None, key_list=None, new_allowed=False):
        self.update(plain_data(init_dict))

    freeze = defrost = set_new_allowed = register_deprecated_key = register_renamed_key = _ignore

    def dump(self, **options):
        return unknown()

    is_frozen = is_new_allowed = dump

    def clone(self):
        copy = CfgNode(self)
        copy.__class__ = type(self)
        return copy

    @classmethod
    def load_cfg(cls, source):
        return cls(parse_settings(source, "YAML"))

    def merge_from_file(self, cfg_filename):
        if is_seen(cfg_filename) and str(cfg_filename).endswith(".py"):
            self.merge_from_other_cfg(module_at(cfg_filename, "PYTHON").cfg)
        else:
            self.merge_from_other_cfg(read_settings(cfg_filename, "YAML"))

    def merge_from_other_cfg(self, cfg_other):
        if not is_seen(cfg_other) or cfg_other is not None:  # as an empty file gives
            merge_settings(self, decoded(cfg_other, self))

    def merge_from_list(self, cfg_list):
        if not is_seen(cfg_list):
            if not is_an_option(cfg_list):  # which by default holds nothing
                doubt_settings(self)
            return
        for key, value in zip(cfg_list[0::2], cfg_list[1::2], strict=False):
            if not is_seen(key):
                doubt_settings(self)
                continue
            for name in reversed(key.split(".")):
                value = {name: value}
            self.merge_from_other_cfg(value)


load_cfg = CfgNode.load_cfg
