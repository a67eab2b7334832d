"""Pavement temperature and icing."""
