"""Thin commands that wire the packages together."""
