"""Convert YAML to typed documents, with the file, line and field in every error."""
