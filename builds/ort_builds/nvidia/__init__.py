"""NVIDIA's own: its GPUs, and the versions and libraries of CUDA, cuDNN and TensorRT."""
