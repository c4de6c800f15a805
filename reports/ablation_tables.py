"""Writes a stored sweep's tables as Markdown, LaTeX and CSV. The same as `adacbm report`."""

from adacbm.cli.app import main

if __name__ == "__main__":
    main("report")
