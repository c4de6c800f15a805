"""The mirror of the store in W&B."""
