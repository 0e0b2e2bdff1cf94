"""Finding the trees that are most like a query."""
