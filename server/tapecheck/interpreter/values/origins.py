"""Whose code a frame runs. Findings and fixes point only at the user's."""

from enum import Enum, auto


class Origin(Enum):
    USER = auto()
    STUB = auto()  # a library's model, written as plain Python
    INSTALLED = auto()  # a library's own source, and the stubs that it calls


USER, STUB, INSTALLED = Origin.USER, Origin.STUB, Origin.INSTALLED
