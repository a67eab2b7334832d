"""The worker: applies the models, mines online and raises alerts."""
