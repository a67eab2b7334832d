"""Outside weather forecasts as services and files give them, in our names and units."""
