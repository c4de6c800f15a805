"""Writes a stored sweep's tables of concepts. The same as `adacbm report --only concepts`."""

from adacbm.cli import main

if __name__ == "__main__":
    main("report", "--only", "concepts")
