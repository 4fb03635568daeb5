"""Data on disk: downloads, and the cache of encoded splits."""
