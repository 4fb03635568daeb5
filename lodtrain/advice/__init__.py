"""Help before training: `init` writes a config for a data file, and `check` reports on one."""
