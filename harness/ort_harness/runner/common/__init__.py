"""What the pipeline and the hook both use."""
