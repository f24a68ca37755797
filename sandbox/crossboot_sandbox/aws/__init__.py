"""Serves fake AWS APIs on loopback: moto, plus call recording and the APIs that it lacks."""
