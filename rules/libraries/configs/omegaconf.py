"""OmegaConf's classes. The functions of `OmegaConf` itself are modelled natively."""

from contextlib import nullcontext

from tapecheck import mapping_base, merge_configs

MISSING = "???"


class DictConfig(mapping_base("interpolating")):
    def __init__(self, content=None, *args, **keywords):
        merge_configs(self, content or {})

    def copy(self):
        return DictConfig(self)

    def merge_with(self, *others):
        merge_configs(self, *others)


class open_dict(nullcontext): ...


class read_write(nullcontext): ...


class flag_override(nullcontext): ...


def II(reference):
    return "${" + reference + "}"


def SI(text):
    return text
