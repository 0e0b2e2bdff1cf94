"""Heat trees: scores for nodes and fragments, and pictures of them."""
