"""Installs the same releases and objects with other tools, for comparison."""
