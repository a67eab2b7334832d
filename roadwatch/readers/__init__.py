"""Files and feeds as readings: formats, column maps, times, and drafts of maps."""
