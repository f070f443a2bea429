"""A candidate's C library, and the shim that watches programs which use it."""
