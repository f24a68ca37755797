"""The crossboot command-line interface."""
