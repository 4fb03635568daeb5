"""One batch computed in parts: on several processes, or one part after another."""
