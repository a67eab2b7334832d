"""Messages to people, through a durable queue."""
