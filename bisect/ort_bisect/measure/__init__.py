"""Takes the samples and profiles that the search and the verdict rest on."""
