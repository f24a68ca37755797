"""Apply Kubernetes objects, and check their drift, health and deletion protection."""
