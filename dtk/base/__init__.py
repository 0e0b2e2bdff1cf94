"""What every layer uses: errors, checks of settings, and files that appear whole."""
