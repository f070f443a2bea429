"""What `run`, `compare` and `plan` do, step by step."""
