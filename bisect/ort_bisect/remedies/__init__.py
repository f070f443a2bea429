"""Experiments on what undoes a regression, and on what a changed default hides. Start reading at `finder.py`."""
