"""Writes a stored sweep's tables (Markdown, LaTeX, CSV), figures and page. The same as `adacbm report`."""

from adacbm.cli import main

if __name__ == "__main__":
    main("report")
