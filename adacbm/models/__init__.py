"""The models and their checkpoints."""
