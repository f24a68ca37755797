"""Provides fake Helm charts that mimic the upstream ones, and a mirror that serves them."""
