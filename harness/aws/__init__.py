"""AWS on loopback: moto, and beside it a small EKS that decides who gets into a real API server."""
