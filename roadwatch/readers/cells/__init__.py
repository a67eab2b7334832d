"""What a file or message holds before a map gives it meaning: tables of cells, their headers, and cell parsing."""
