"""Everything that leaves the machine. Reports and bundles are made only from `selection.Shared`."""
