"""The operations that an operator runs against a deployed fleet."""
