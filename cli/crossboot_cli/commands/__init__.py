"""The CLI's commands: argument parsing and dispatch."""
