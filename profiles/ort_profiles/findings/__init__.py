"""Why two profiles differ: their figures side by side, and the kinds of finding that read them."""
