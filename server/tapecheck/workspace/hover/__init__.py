"""What a hover says of a tensor, a backward, a step, an optimizer or a module."""
