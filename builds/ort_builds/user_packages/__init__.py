"""The user's own packages: requirements, lock files and environments."""
