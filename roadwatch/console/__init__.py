"""The web pages, the HTTP API, users and notifications."""
