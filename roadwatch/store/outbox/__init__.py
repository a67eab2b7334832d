"""The agent's durable queue."""
