"""Simulate Crossplane providers and the cloud resources that they manage."""
