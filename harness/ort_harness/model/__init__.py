"""Reads, walks, indexes and copies ONNX and .ort models. No other package parses a model or follows its subgraphs."""
