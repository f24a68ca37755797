"""Register a cluster in Plural Console and install the Console agent."""
