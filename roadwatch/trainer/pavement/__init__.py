"""Trains the pavement models."""
