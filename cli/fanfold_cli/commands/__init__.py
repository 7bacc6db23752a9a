"""The subcommands, a module for each group. `fanfold_cli.main` lists them."""
