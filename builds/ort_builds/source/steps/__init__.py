"""Runs the steps of a build, and reads what they leave: the log and Ninja's files."""
