"""Scripts that run where the build runs, which may be a container. They need only Python 3.8's standard library."""
