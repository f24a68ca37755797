"""Commands that connect to a cluster directly, without a fleet deployment."""
