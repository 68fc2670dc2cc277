"""The ways in which reading a configuration can fail."""

from tapecheck.interpreter.values.gaps import GapKind

UNREAD_CONFIGURATION = GapKind(
    "unread-configuration",
    "a configuration was not read: {subject}",
    "mend the file, or name one in the project with `--launch`",
)
UNKNOWN_SETTING = GapKind(
    "unknown-setting",
    "the configuration does not say what `{subject}` is",
    "give it a plain value in the file, or with `--launch`",
)
