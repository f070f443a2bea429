"""Turns a wheel into an environment that runs it."""
