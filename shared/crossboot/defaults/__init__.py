"""The defaults that rendering reads: those of this release, and those that were recorded."""
