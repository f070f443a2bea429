"""Finds or installs the compilers and libraries that a build needs."""
