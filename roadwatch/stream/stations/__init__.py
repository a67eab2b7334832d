"""Watches a network of road weather stations."""
