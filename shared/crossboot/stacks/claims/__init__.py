"""Renders cluster claims to managed resources, with one module per cloud."""
