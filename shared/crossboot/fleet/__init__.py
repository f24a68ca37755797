"""Manages every cluster of a set of AWS accounts."""
