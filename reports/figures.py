"""Writes a stored sweep's figures and report.html. The same as `adacbm report --only figures`."""

from adacbm.cli import main

if __name__ == "__main__":
    main("report", "--only", "figures")
