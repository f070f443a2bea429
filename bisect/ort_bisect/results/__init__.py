"""Puts what was found into figures and words."""
