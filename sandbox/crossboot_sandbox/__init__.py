"""Run a local test environment on loopback: real Kubernetes servers and fake external services."""
