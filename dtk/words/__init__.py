"""Pretrained word vectors: reading them, and looking up the words of trees."""
