"""Turns a release, a wheel or a commit into an environment that runs it."""
