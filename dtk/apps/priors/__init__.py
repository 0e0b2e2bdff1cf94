"""Untrained sentence encoders. `dtk.priors` exports them."""
