"""Drafts a map for a table with foreign column names."""
