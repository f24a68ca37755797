"""Clients for external systems. No other package handles a wire format."""
