"""Outbox, journal, model bundles and the series store."""
