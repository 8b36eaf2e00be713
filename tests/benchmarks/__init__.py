"""Cheetah beside the tools that it replaces, on loopback. Run ``python -m benchmarks --help``.

Each module of ``subjects`` says what it times. Files and databases go under ``TMPDIR``, which should be on a
real disk: in memory, the syncs that Cheetah waits for would cost nothing.
"""
