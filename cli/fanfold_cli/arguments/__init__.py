"""What a command is given: its options, the files that they name, and who runs it."""
