"""The sparse and the dense classifier, and the work behind `dtk train` and `dtk predict`."""
