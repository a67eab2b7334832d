"""One module a command. Each has a Typer `app` and imports heavy code only when it runs."""
