"""Labelled rows and sentences, each with a tree that is given or parsed."""
