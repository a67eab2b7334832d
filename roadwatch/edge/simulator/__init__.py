"""A seeded, simulated fleet and station network. It makes readings only: every alert comes from the models."""
