"""Simulate Crossplane's startup and package manager."""
