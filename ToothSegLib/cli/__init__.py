"""The subcommands of `toothseg`, and the panel's worker process."""
