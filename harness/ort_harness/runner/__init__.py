"""Runs a plan inside a candidate's environment.

That environment has only numpy, ONNX Runtime and nvtx, and may have Python 3.8. So this package imports nothing else
of ort-bisect, and its modules import each other by relative names.
"""
