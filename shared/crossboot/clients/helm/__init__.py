"""Helm charts, chart repositories and releases."""
