"""Runs sweep files. The same as `adacbm sweep`."""

from adacbm.cli import main

if __name__ == "__main__":
    main("sweep")
