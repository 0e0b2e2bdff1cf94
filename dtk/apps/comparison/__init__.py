"""Comparing corpora by their syntax."""
