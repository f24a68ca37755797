"""Lists, connects to and renders the child clusters of a hub, for the fleet and the CLI."""
