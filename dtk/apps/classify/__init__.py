"""The work behind `dtk train` and `dtk predict`."""
