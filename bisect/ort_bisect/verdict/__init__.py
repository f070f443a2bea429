"""Puts changes into figures and words."""
