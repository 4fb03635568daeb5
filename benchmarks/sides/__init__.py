"""What is timed. Each module runs in a process of its own, so no library loads another's threads.

A side is a function that prepares its work and returns a step. A step does the work once and returns how
much that was, in tokens or sentences. A module may define `configure(threads)`, which is called first, and
`synchronize()`, which waits for a device before the clock is read. A step may have a `reset()`, which is
called before each step, off the clock.
"""
