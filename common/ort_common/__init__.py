"""What more than one of the other packages needs."""
