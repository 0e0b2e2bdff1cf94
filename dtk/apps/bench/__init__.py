"""The work behind `dtk bench`."""
