"""From a workload to the fewest stages and nodes that show the same regression. Start reading at `shrinker.py`."""
