"""Finding and reading what a command is given: images, references, masks and amounts."""
