"""The subject `soak` with 1,000,000 commands, whose last 100,000 are set against the first."""

from functools import partial

from . import soak

run = partial(soak.run, count=100_000)
