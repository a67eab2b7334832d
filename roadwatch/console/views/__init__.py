"""What the pages and the API show, read from the console's database and the series store."""
