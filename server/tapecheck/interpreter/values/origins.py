"""Whose code a frame runs. Findings and fixes point only at the user's."""

from enum import Enum, auto


class Origin(Enum):
    USER = auto()
    STUB = auto()  # a library's model, written as plain Python


USER = Origin.USER  # looking up a member of an enumeration is slow
