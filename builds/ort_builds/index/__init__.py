"""Finds and downloads wheels, and reads what they say of themselves."""
