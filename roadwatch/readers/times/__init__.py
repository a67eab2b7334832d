"""Dates and times: one text, a whole column, and local times."""
