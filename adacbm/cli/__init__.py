"""Argument parsing and printing."""

import sys

INTERRUPTED = 130


def main(*command: str) -> None:
    """The entry point. Typer takes care of Ctrl-C, but only once it and the commands are imported."""
    try:
        from adacbm.cli import app

        app.main(*command)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
