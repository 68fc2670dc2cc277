"""`pyhocon`."""

from tapecheck import is_seen, mapping_base, parse_settings, plain_data, read_settings


class _REQUIRED: ...


class ConfigTree(mapping_base("nesting")):
    def __getitem__(self, key):
        if not is_seen(key) or "." not in key:
            return super().__getitem__(key)
        first, _, rest = key.partition(".")
        return self[first][rest]

    def put(self, key, value, append=False):
        first, dot, rest = key.partition(".")
        if dot:
            self.setdefault(first, ConfigTree()).put(rest, value)
        else:
            self[key] = value

    def __contains__(self, key):
        first, dot, rest = key.partition(".")
        return first in dict(self) and (not dot or rest in self[first])

    def get(self, key, default=_REQUIRED):
        return self[key] if default is _REQUIRED or key in self else default

    get_string = get_list = get_config = get

    def get_int(self, key, default=_REQUIRED):
        return _converted(self.get(key, default), int)

    def get_float(self, key, default=_REQUIRED):
        return _converted(self.get(key, default), float)

    def get_bool(self, key, default=_REQUIRED):
        value = self.get(key, default)
        if is_seen(value) and isinstance(value, str):
            return value.lower() in ("true", "yes", "on")
        return value

    def as_plain_ordered_dict(self):
        return plain_data(self)


def _converted(value, kind):
    is_kept = not is_seen(value) or value is None or isinstance(value, kind)
    return value if is_kept else kind(value)


class ConfigFactory:
    @staticmethod
    def parse_file(filename, *args, **keywords):
        return _tree(read_settings(filename, "HOCON"))

    @staticmethod
    def parse_string(content, *args, **keywords):
        return _tree(parse_settings(content, "HOCON"))

    @staticmethod
    def from_dict(dictionary, *args):
        return _tree(dictionary)


def _tree(data):
    return ConfigTree(data) if is_seen(data) else data
