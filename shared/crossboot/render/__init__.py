"""Render documents to a dependency graph of steps, without network access."""
