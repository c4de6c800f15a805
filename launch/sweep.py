"""Runs sweep files. The same as `adacbm sweep`."""

from adacbm.cli.app import main

if __name__ == "__main__":
    main("sweep")
