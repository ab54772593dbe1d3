"""The fit kinds that train the generator on real elections."""
