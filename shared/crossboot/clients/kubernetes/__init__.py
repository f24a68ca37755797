"""The Kubernetes API client, its transport, and kubeconfig loading."""
