"""The subject `history` at 10,000,000 commands. Each database in turn takes about 12 GB."""

from functools import partial

from . import history

run = partial(history.run, many=10_000_000)
