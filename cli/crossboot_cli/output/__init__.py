"""Format and print the results of commands."""
