"""Plans a model's inputs: saved, generated, or taken from an earlier stage."""
