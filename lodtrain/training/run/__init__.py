"""A run: its epochs, its folder, and resuming it."""
