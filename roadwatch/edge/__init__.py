"""The agent: sensor sources, in-cab alerts and the simulator."""
