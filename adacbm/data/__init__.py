"""Datasets, their images and their splits."""
