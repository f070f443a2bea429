"""Turns a workload into measurements."""
