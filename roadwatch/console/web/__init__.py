"""The HTTP side of the console: pages, API and signing in."""
