"""Searches for the likeliest output sequence."""
