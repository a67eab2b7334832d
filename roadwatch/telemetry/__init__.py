"""The vocabulary: readings, events, units and the wire format."""
