"""`python-box`."""

from tapecheck import (
    doubt_settings,
    mapping_base,
    merge_settings,
    parse_settings,
    plain_data,
    read_settings,
)

_OPTIONS = ("frozen_box", "conversion_box", "box_dots", "box_intact_types", "box_class")
_ANSWERING_FOR_ANY_KEY = ("default_box", "default_box_attr", "camel_killer_box")


class Box(mapping_base("nesting")):
    def __init__(self, *args, **keywords):
        options = (*_OPTIONS, *_ANSWERING_FOR_ANY_KEY)
        self.update(*args, **{key: keywords[key] for key in keywords if key not in options})
        if any(key in keywords for key in (*_ANSWERING_FOR_ANY_KEY, "box_dots")):
            doubt_settings(self)

    @classmethod
    def from_yaml(cls, yaml_string=None, filename=None, **options):
        return cls(_data(yaml_string, filename, "MODERN_YAML"))

    @classmethod
    def from_json(cls, json_string=None, filename=None, **options):
        return cls(_data(json_string, filename, "JSON"))

    def merge_update(self, *args, **keywords):
        merge_settings(self, dict(*args, **keywords))

    def to_dict(self):
        return plain_data(self)

    def copy(self):
        return type(self)(self)


def _data(text, path, kind):
    return parse_settings(text, kind) if path is None else read_settings(path, kind)
