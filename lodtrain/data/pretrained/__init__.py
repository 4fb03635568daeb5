"""A frozen encoder of texts: finding its files, running it, and keeping what it gave."""
