"""Gets outside weather forecasts for the worker. It blocks, so it is done outside the engine."""
