"""Run a real Kubernetes control plane, with fakes for the workloads on its nodes."""
