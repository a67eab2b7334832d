"""Detectors of driving events, shared by the agent and the worker."""
