"""One module for each command that does more than call a library. Each wires the parts that it needs."""
