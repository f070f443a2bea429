"""Installs Pythons and packages, with uv and from conda-forge."""
