"""The folder that commands share, and the lock that keeps the machine quiet."""
