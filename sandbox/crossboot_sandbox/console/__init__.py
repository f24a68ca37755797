"""Serves a fake Plural Console GraphQL API on loopback."""
