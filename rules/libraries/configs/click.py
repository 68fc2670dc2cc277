"""Click's commands, groups, options and arguments."""

from tapecheck import (
    as_default,
    choose_command,
    command_words,
    converted,
    decorator_count,
    is_seen,
    reject_launch,
    standing_for,
    unknown,
    unmodelled,
    uses_in,
)

STRING, INT, FLOAT, BOOL = str, int, float, bool


class _UNSET: ...


def Choice(*args, **keywords):
    return str


def IntRange(*args, **keywords):
    return int


def FloatRange(*args, **keywords):
    return float


def Path(*args, path_type=None, **keywords):
    return path_type or str


class _Parameter:
    def __init__(self, declarations, is_option, settings):
        self.settings = settings
        self.flags = {}  # each with the value that it gives, if it takes no word
        names = []
        for declaration in declarations:
            on, slash, off = [part.strip() for part in declaration.partition("/")]
            names.append(on)
            if on.startswith("-"):
                self.flags[on] = True if slash else _UNSET
            if off:
                self.flags[off] = False
        self.label = ([name for name in names if name.startswith("--")] or names)[0]
        plain = [name for name in names if not name.startswith("-")] or [self.label]
        self.name = plain[0].lstrip("-").replace("-", "_").lower()
        self.is_a_switch = settings.get("is_flag", False) or False in self.flags.values()
        self.is_required = settings.get("required", not is_option and "default" not in settings)
        self.takes_several = settings.get("multiple", False) or settings.get("nargs", 1) != 1
        if self.is_a_switch or "flag_value" in settings or settings.get("count", False):
            given = settings.get("flag_value", True)
            self.flags = {f: given if v is _UNSET else v for f, v in self.flags.items()}

    def of_word(self, word):
        default = self.settings.get("default")
        kind = self.settings.get("type", str if default is None else type(default))
        if not is_seen(kind) or isinstance(kind, tuple):
            return unknown()
        if kind is str or kind is int or kind is float or kind is bool:
            return converted(word, kind.__name__)
        word = converted(word, "str")
        return kind.convert(word, unknown(), unknown()) if hasattr(kind, "convert") else kind(word)

    def value(self, given, words):
        settings = self.settings
        if settings.get("count", False):
            return len(given)
        if given:
            return tuple(given) if self.takes_several else given[-1]
        default = settings.get("default", False if self.is_a_switch else None)
        if self.is_required or "envvar" in settings or "prompt" in settings or callable(default):
            return unknown()
        if "flag_value" in settings and not self.is_a_switch:
            return settings["flag_value"] if default else None
        if self.takes_several:
            return tuple(default or ()) if words is not None else unknown()
        is_a_word = isinstance(default, str)
        return as_default(self.label, self.of_word(default) if is_a_word else default, words)


def _declaring(declarations, is_option, settings):
    def decorate(function):
        parameter = _Parameter(declarations, is_option, settings)
        function._tapecheck_parameters = [parameter, *_parameters_of(function)]
        return function

    return decorate


def _parameters_of(function):
    found = getattr(function, "_tapecheck_parameters", [])
    return found if is_seen(found) else []


def _first_of(function):
    """What gives its first argument, if it takes the context."""
    found = getattr(function, "_tapecheck_first", None)
    return found if is_seen(found) else None


def version_option(*args, **settings):
    return lambda function: function


help_option = version_option


def option(*declarations, **settings):
    return _declaring(declarations, True, settings)


def argument(*declarations, **settings):
    return _declaring(declarations, False, settings)


class _Context:
    obj = None

    def ensure_object(self, kind):
        self.obj = kind() if self.obj is None else self.obj
        return self.obj

    def fail(self, *args):
        raise SystemExit

    exit = abort = fail

    def __getattr__(self, name):
        return unmodelled(self, name)


_CONTEXT = _Context()


def pass_context(function):
    function._tapecheck_first = lambda: _CONTEXT
    return function


def pass_obj(function):
    function._tapecheck_first = lambda: _CONTEXT.obj
    return function


class _Command:
    def __init__(self, callback, name, settings, is_group):
        self.callback, self.commands = callback, {} if is_group else None
        self.name = name or callback.__name__.replace("_", "-")
        # Any other decorator, or one of these settings, may let it take more options.
        known = 1 + len(_parameters_of(callback)) + (_first_of(callback) is not None)
        is_plain = not any(key in settings for key in ("context_settings", "cls", "params"))
        self._tapecheck_is_strict = is_plain and decorator_count(callback) == known

    def add_command(self, command, name=None):
        self.commands[name or command.name] = command

    def command(self, *args, **settings):
        return _decorator(args, settings, False, self)

    def group(self, *args, **settings):
        return _decorator(args, settings, True, self)

    def __call__(self, args=None, *others, **settings):
        _CONTEXT.obj = settings["obj"] if "obj" in list(settings) else None
        return self._tapecheck_invoke(command_words(args))

    main = __call__

    def __getattr__(self, name):
        return unmodelled(self, name)

    def _tapecheck_invoke(self, words):
        parameters = _parameters_of(self.callback)
        given, rest = self._tapecheck_split(parameters, list(words or []))
        values = {}
        for parameter in parameters:
            own = given.get(parameter.name, [])
            value = parameter.value(own, words)
            if (callback := parameter.settings.get("callback")) is not None:
                value = callback(_CONTEXT, unknown(), value)
            is_shared = parameter.name in values and (own or value is None)
            if parameter.settings.get("expose_value", True) and not is_shared:
                values[parameter.name] = value
        first = _first_of(self.callback)
        result = self.callback(*([first()] if first else []), **values)
        if not self.commands or (words is not None and not rest):
            return result
        command = self.commands[rest[0] if rest else choose_command(self.name, self.commands)]
        return command._tapecheck_invoke(None if words is None else rest[1:])

    def _tapecheck_split(self, parameters, words):
        """The values that the words give, and the words of a subcommand."""
        options = {flag: each for each in parameters for flag in each.flags}
        arguments = [each for each in parameters if not each.flags]
        given, waiting = {}, []  # an option waits once for each word that it takes
        for place, word in enumerate(words):
            flag, equals, attached = word.partition("=")
            if waiting:
                parameter = waiting.pop()
                value = parameter.of_word(word)
            elif flag in options:
                parameter, value = options[flag], options[flag].flags[flag]
                if value is _UNSET and not equals:
                    waiting = [parameter] * parameter.settings.get("nargs", 1)
                    continue
                value = parameter.of_word(attached) if equals else value
            elif len(uses_in([word])) > 1:
                if self._tapecheck_is_strict and flag.startswith("--") and flag != "--help":
                    reject_launch("No such option: " + flag)
                continue
            elif arguments:
                parameter = arguments[0] if arguments[0].takes_several else arguments.pop(0)
                value = parameter.of_word(word)
            else:
                return given, words[place:]
            given.setdefault(parameter.name, []).append(value)
        return given, []


def _decorator(args, settings, is_group, parent=None):
    def decorate(function):
        name = args[0] if args and isinstance(args[0], str) else settings.get("name")
        made = standing_for(function, _Command(function, name, settings, is_group))
        if parent is not None:
            parent.add_command(made)
        return made

    return decorate(args[0]) if args and callable(args[0]) else decorate


def command(*args, **settings):
    return _decorator(args, settings, False)


def group(*args, **settings):
    return _decorator(args, settings, True)
