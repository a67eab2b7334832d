"""The vocabulary: readings, alerts, units and the wire format, and readers for files and feeds."""
