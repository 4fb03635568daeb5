"""Heads, one a file. Importing one adds it to the config's grammar."""
