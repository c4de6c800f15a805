"""Trains one cell. The same as `adacbm train`."""

from adacbm.cli import main

if __name__ == "__main__":
    main("train")
