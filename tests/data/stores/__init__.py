"""A package, so that its servers and their environment variables end with its tests."""
