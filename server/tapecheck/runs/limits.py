"""How many runs a file may take. docs/limits.md says what happens at each limit."""

MOST_RUNS = 32  # of one entry point
ENTRY_STEPS = 200_000  # of those runs, after which no further one starts
LAUNCH_STEPS = 100_000  # for the first runs of the launches that were found for one script
MOST_CALLERS = 4  # files that are run for the sake of a module they import
CALLER_STEPS = 500_000  # for the functions in those files, of which a test suite has hundreds
MOST_IMPORTERS = 40  # looked at, to find those
