"""The five steps of the worker's cycle: decode, admit, apply, commit and publish."""
