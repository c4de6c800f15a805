"""The training loop and its events. Nothing here touches a disk, Ray or W&B."""
