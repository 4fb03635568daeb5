"""From a config's layers to a Program."""
