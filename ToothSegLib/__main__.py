"""`python -m ToothSegLib` runs the command."""

from .cli.main import run_and_exit

run_and_exit()
