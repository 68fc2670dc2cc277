"""What a text suggests that its code does. Cues choose what to run; they never decide a finding.

Where they can, alternatives begin with a literal, which lets `re` skip ahead.
"""

import re

_DIFFERENTIATES = re.compile(
    r"""\.(manual_)?backward\b | backward\((?<!\wbackward\()(?<!def[ ]backward\()
    | grad\((?<!\wgrad\() | training_step | compute_loss""",
    re.VERBOSE,
)
WRITES = re.compile(
    r"""\+= | -= | \*= | /=
    | \](?<!['"]\])[ \t]*+=[^=]               # an assignment to an item, but not to a named entry
    | \.(?<!\binit\.)\w++(?<=[a-z0-9]_)\(     # an in-place method
    | inplace | \(True\) | ,(?<=\w,)[ ]*+True\) | max_norm | \.numpy\( | out=(?<!\wout=)""",
    re.VERBOSE,
)
# An arm that may take the run elsewhere, cut a graph or change what is trained.
DIVERTS = re.compile(r"return|break|exit|quit|detach|\.step\(|zero_grad|requires_grad")
DISCARDS = re.compile(r"\n[ \t]*+[\w.\[\]]++(?:(?<=\.detach)|(?<=\.clone))\(\)[ \t\r]*(#|$)", re.M)
# Unknown arguments have no graph, so without one of these a write cannot fail before a backward.
HAS_LEAVES = re.compile(r"\.grad\b|requires_grad|inference_mode")
BUILDS_WEIGHTS = re.compile(r"nn\.(?<!\wnn\.)|Parameter|Linear|Conv")
MENTIONS_TORCH = re.compile(
    r"torch|backward\((?<!\wbackward\()|nn\.(?<!\wnn\.)|lightning|\.detach\("
)
STARTS_TRAINING = re.compile(r"backward\(|grad\((?<!\wgrad\()|\.fit\(")
_TOP_LEVEL_ACTION = re.compile(r"\n(for |while |[\w.]++\()")
_CALLED_NAME_REVERSED = re.compile(r"\(\s*+(\w++)")


def differentiates(text: str) -> bool:
    """Most texts have none of the words, which `in` tells far sooner."""
    has_word = "backward" in text or "grad(" in text or "_step" in text or "compute_loss" in text
    return has_word and _DIFFERENTIATES.search(text) is not None


def is_script(text: str) -> bool:
    return "__main__" in text or _TOP_LEVEL_ACTION.search("\n" + text) is not None


def called_names(text: str) -> set[str]:
    """Read backwards, so that the search can skip from one parenthesis to the next."""
    return {name[::-1] for name in set(_CALLED_NAME_REVERSED.findall(text[::-1]))}
