"""Find what changed ONNX Runtime's speed, memory or results."""
