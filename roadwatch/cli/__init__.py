"""The commands: arguments and printing, and nothing else."""
