"""Real kubelets in emulated machines, in a network namespace with no way out. It needs root."""
