"""Counts a vehicle's past again from its stored readings, after an import or a correction of the roster."""
