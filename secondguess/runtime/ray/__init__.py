"""Sends a run's model calls through the nodes of a Ray cluster."""
