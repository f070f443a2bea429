"""One module for each kind of finding. To add one, write `find(comparison)` and list it in `diff.FINDERS`."""
