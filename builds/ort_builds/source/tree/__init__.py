"""A commit's source tree: its checkout, its submodules and the archives of its dependencies."""
