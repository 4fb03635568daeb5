"""The layer types of a config. Importing one adds it to the config's grammar."""
