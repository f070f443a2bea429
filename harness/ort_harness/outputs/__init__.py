"""Compares outputs, and tells a change from rounding."""
