"""The phantom: synthetic stained cells that need no download."""
