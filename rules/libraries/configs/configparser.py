"""`configparser`. A value that refers to others is unknown."""

from tapecheck import is_seen, parse_settings, read_settings, switch, unknown, unmodelled


class _REQUIRED: ...


class RawConfigParser:
    _tapecheck_marks = ()

    def __init__(self, defaults=None, *args, inline_comment_prefixes=None, **options):
        self._tapecheck_sections = {"DEFAULT": dict(defaults or {})}
        self._tapecheck_unread = None  # a file that may have set anything
        self._tapecheck_marks += tuple(inline_comment_prefixes or ())

    def optionxform(self, name):
        return name.lower()

    def read(self, filenames, encoding=None):
        is_a_list = is_seen(filenames) and isinstance(filenames, (list, tuple))
        for name in filenames if is_a_list else [filenames]:
            self.read_dict(read_settings(name, "INI"))
        return unknown()

    def read_file(self, file, source=None):
        self.read_dict(parse_settings(file, "INI"))

    read_string = read_file

    def read_dict(self, sections, source=None):
        if not is_seen(sections):
            self._tapecheck_unread = sections
            return
        for section, values in sections.items():
            self[section] = {**self._tapecheck_sections.get(section, {}), **values}

    def __setitem__(self, section, values):
        self._tapecheck_sections[section] = {self.optionxform(k): v for k, v in values.items()}

    def add_section(self, section):
        self[section] = {}

    def set(self, section, option, value=None):
        self._tapecheck_sections.setdefault(section, {})[self.optionxform(option)] = value

    def _tapecheck_values(self, section):
        if not is_seen(self._tapecheck_unread):
            return self._tapecheck_unread[section]
        sections = self._tapecheck_sections
        values = {**sections["DEFAULT"], **sections.get(section, {})}
        return {key: self._tapecheck_plain(value) for key, value in values.items()}

    def _tapecheck_plain(self, value):
        is_text = is_seen(value) and isinstance(value, str)
        is_marked = is_text and any(mark in value for mark in self._tapecheck_marks)
        return unknown() if is_marked else value

    def sections(self):
        if not is_seen(self._tapecheck_unread):
            return self._tapecheck_unread
        return [name for name in self._tapecheck_sections if name != "DEFAULT"]

    def has_section(self, section):
        return section in self.sections()

    __contains__ = has_section

    def options(self, section):
        return list(self._tapecheck_values(section))

    def has_option(self, section, option):
        return self.optionxform(option) in self._tapecheck_values(section)

    def items(self, section=None, **options):
        if section is None:
            return [(name, self[name]) for name in self._tapecheck_sections]
        return list(self._tapecheck_values(section).items())

    def _tapecheck_get(self, convert, section, option, fallback=_REQUIRED, **options):
        values, name = self._tapecheck_values(section), self.optionxform(option)
        if is_seen(values) and fallback is not _REQUIRED and name not in values:
            return fallback
        return convert(values[name])

    def get(self, *args, **keywords):
        return self._tapecheck_get(lambda value: value, *args, **keywords)

    def getint(self, *args, **keywords):
        return self._tapecheck_get(int, *args, **keywords)

    def getfloat(self, *args, **keywords):
        return self._tapecheck_get(float, *args, **keywords)

    def getboolean(self, *args, **keywords):
        return self._tapecheck_get(switch, *args, **keywords)

    def __getitem__(self, section):
        return SectionProxy(self, section)

    def write(self, *args, **keywords):
        pass

    def __getattr__(self, name):
        return unmodelled(self, name)


class ConfigParser(RawConfigParser):
    _tapecheck_marks = ("%", "${")


class SectionProxy:
    def __init__(self, parser, name):
        self.parser, self.name = parser, name

    def __getitem__(self, option):
        return self.parser.get(self.name, option)

    def __setitem__(self, option, value):
        self.parser.set(self.name, option, value)

    def __contains__(self, option):
        return self.parser.has_option(self.name, option)

    def keys(self):
        return self.parser.options(self.name)

    def __iter__(self):
        return iter(self.keys())

    def items(self):
        return self.parser.items(self.name)

    def __getattr__(self, name):
        if name not in ("get", "getint", "getfloat", "getboolean"):
            return unmodelled(self.parser, name)
        getter = getattr(self.parser, name)
        return lambda option, fallback=None, **options: getter(self.name, option, fallback)
