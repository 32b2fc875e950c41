"""What a command is given: its images, their references, masks and amounts."""
