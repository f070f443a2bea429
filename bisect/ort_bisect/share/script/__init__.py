"""A workload as a short script that needs nothing of ours. Start reading at `source.py`."""
