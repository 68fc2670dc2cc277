"""Python Fire."""

from tapecheck import (
    as_default,
    command_words,
    is_seen,
    literal,
    named,
    parameters_of,
    unknown,
    uses_in,
)


def Fire(component=None, command=None, name=None, serialize=None):
    words = command_words(command.split() if isinstance(command, str) else command)
    (_, positional), *uses = uses_in(words or [])
    flags = {}
    for flag, following in uses:
        flags[flag.lstrip("-").replace("-", "_")] = literal(following[0]) if following else True
        positional += following[1:]
    if component is None and positional:
        component = named("__main__." + positional.pop(0).replace("-", "_"))
    return _descend(component, positional, flags, words)


def _descend(component, positional, flags, words):
    if not is_seen(component) or component is None:
        return unknown()
    if isinstance(component, type):
        component = _call(component, component.__init__, [], flags, words)
    if parameters_of(component) is not None:
        return _call(component, component, positional, flags, words)
    if not positional:
        return unknown()
    name, *rest = positional
    is_a_dict = isinstance(component, dict)
    member = component[name] if is_a_dict else getattr(component, name.replace("-", "_"))
    return _descend(member, rest, flags, words)


def _call(target, function, positional, flags, words):
    """It takes the words that it uses. A function with `**kwargs` takes all flags."""
    names, defaults, takes_any = parameters_of(function) or ((), {}, False)
    keywords = {}
    for name in names[1:] if target is not function else names:
        if name in flags:
            keywords[name] = flags.pop(name)
        elif "no" + name in flags:
            keywords[name] = not flags.pop("no" + name)
        elif positional:
            keywords[name] = literal(positional.pop(0))
        elif name in defaults:
            keywords[name] = as_default("--" + name, defaults[name], words)
        else:
            keywords[name] = unknown()
    return target(
        *[literal(word) for word in positional], **keywords, **(flags if takes_any else {})
    )
