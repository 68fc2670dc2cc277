"""From a traceback to its culprit."""
