"""Watches a fleet of vehicles."""
