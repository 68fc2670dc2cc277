"""Why one backward runs into an earlier one's graph. Both rules about such graphs ask this."""
