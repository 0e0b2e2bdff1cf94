"""Vectors and models on disk: writing them safely, and opening them."""
