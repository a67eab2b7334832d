"""What roadwatch does, as functions that return results. The commands and the console call these."""
