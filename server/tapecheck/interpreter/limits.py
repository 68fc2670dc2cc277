"""How far one run may go. docs/limits.md says what happens at each limit."""

from collections.abc import Callable

STEPS = 250_000
CALL_DEPTH = 40
RECURSION_DEPTH = 8  # of a function that calls itself, unless we see what it descends through
BLIND_RECURSION_DEPTH = 2  # likewise, with an unknown argument and nothing else that changes
RECURSION_STEPS = 10_000  # within which it may go past these, on other objects or containers
INTEGER_BITS = 256
CONTAINER_ITEMS = 1024
STRING_LENGTH = 4096
IMPORTED_CHARACTERS = 1_200_000  # within what stays parsed between runs
INSTALLED_STEPS = 40_000  # in installed libraries' source, beside `STEPS`
INSTALLED_CHARACTERS = 1_000_000
INSTALLED_ROUNDS = 128  # a loop there that has no more than these runs whole
REGISTERING_MODULES = 32  # searched for the definition that registers a key
SEARCHED_MODULES = 512  # likewise, if their text holds that very key
CANDIDATES = 16  # that are tried for a name that we cannot see
LATER_ARMS = 32  # with fewer `elif`s after a guessed condition, each is worth a run
ADDED_FOLDERS = 16  # that a program puts on `sys.path`

ROUNDS = 12  # of a loop that is only chasing its integer guards
OUTER_ROUNDS = 6  # likewise, of a loop around a training loop
ALIKE_ROUNDS = 5  # that did the same, after which a guard that is out of reach is given up
ALIKE_EXECUTIONS = 1  # of a loop, after which it is taken to go as it did before
THOROUGH_STEPS = 40_000  # of a run; then a dear round that adds nothing new stands for the rest
CHASING_STEPS = 170_000  # of a run, past which no round is run only for the sake of a guard
BARREN_ROUNDS = 32  # in a row, of a generator's loop that yields nothing
ASSUMED_LENGTH = 1000  # of a loop whose bound we cannot see
LONGEST_WALK = 500  # a longer count is over data, or is worked out from that length
ROUNDS_OVER_DATA = 3  # of such a loop, although each meets other objects
CHEAP_LOOP_STEPS = 600  # a loop whose rest costs less than this runs to its end
WALKING_LOOP_STEPS = 30_000  # for a loop that meets a different object in each round


class LimitReached(Exception):
    """Ends a run. What it found so far stands."""


class Cancelled(Exception):
    """Nobody wants this run's answer any more."""


Poll = Callable[[], bool]  # whether that is so
