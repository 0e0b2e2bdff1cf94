"""Trees as Python objects: dtk's own, and other libraries'."""
