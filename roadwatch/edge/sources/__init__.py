"""Where the agent gets its readings."""
