"""Trains the drivers' risk trees."""
