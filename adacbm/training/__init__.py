"""The training loop and its events. Nothing here writes to a disk, or touches Ray or W&B."""
