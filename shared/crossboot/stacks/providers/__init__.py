"""Renders the provider stacks, with one module per provider or group of providers."""
