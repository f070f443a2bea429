"""Runs a plan of stages."""
