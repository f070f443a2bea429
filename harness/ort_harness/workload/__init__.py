"""Turns a model, a workload file or a command into a plan."""
