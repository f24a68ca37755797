"""Run the demo and the background sandbox server for the CLI."""
