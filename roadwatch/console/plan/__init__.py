"""Tonight's plan: proposals, the officer's decisions, their log, and how the season went."""
