"""Reads, walks and copies ONNX and .ort models."""
