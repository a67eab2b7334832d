"""Extreme learning machines, and a genetic search for the factors that they need."""
