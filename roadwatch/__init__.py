"""A streaming edge monitor for road safety."""
