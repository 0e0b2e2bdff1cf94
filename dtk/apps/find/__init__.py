"""Exact lookup of a fragment: `dtk.find`, and the work behind `dtk find`."""
