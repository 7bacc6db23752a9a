"""The `fanfold` command, its private local servers and its demo."""
