"""Starts one measured process, watches it, and reads its result."""
