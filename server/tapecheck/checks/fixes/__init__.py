"""The edits that rules propose. None is offered until `verification` has passed it."""
