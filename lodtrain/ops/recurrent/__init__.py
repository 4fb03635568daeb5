"""A user's own cell, run over sequences: its step becomes a compiled loop, or is looped in Python."""
