"""Pools of phrases, and the selection of concepts from them."""
