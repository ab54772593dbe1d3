"""The `hemicycle` command: the launcher, and a thin HTTP client."""
