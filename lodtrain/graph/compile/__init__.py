"""Compiling plans: ops run once on buffers that record kernels, and C then runs the record in one call."""
