"""A program that serves requests: finding it on its port, sending it a load, and stopping it."""
