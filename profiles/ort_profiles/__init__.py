"""The SQLite store, profile importers, findings and bundles."""
