"""The road network, its speed limits, and matching readings to it."""
