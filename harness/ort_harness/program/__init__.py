"""Reads what the user's own program reports and prints."""
