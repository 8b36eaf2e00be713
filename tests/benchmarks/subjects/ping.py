"""A command that does nothing: Cheetah's ``ping`` and Salt's ``test.ping``.

One at a time: from the call to the answer in the caller's hands, with each side's blocking client
(``Client.call``, ``LocalClient.cmd``) already connected.

Pipelined: answers a second, through one async SDK client and through Salt's event bus. Both run with 8 and
with 64 in flight, and each side is shown at the depth that suits it better.
"""

import statistics
import time
from functools import partial

from ..measure import interleave, rate
from ..peers import salt
from ..report import Goal, Row
from ..rig import AGENT, open_rig

DEPTHS = (8, 64)


async def run(options, folder):
    note = salt.absent(options)
    with salt.open_salt(options, folder) as peer:
        async with open_rig(folder) as rig:
            client = rig.deployment.client()

            async def ping():
                started = time.perf_counter()
                record = client.call(AGENT, "ping")
                seconds = time.perf_counter() - started
                assert record.raise_for_status().payload["timestamp"] > 0, record
                return seconds

            rounds, each = (2, 5) if options.quick else (5, 40)
            ours, theirs = await interleave(ping, peer and peer.ping, rounds=rounds, each=each, warm_up=10)
            yield Row("ping", "ms", ours, "Salt", theirs, Goal("faster", 80), note)

            rounds, seconds = (1, 0.5) if options.quick else (3, 3)
            rates = await interleave(
                *(partial(rate, rig.ping, depth, seconds) for depth in DEPTHS),
                *(partial(peer.ping_rate, depth, seconds) for depth in DEPTHS if peer),
                rounds=rounds,
            )
            depth, ours = _best(rates[: len(DEPTHS)])
            their_depth, theirs = _best(rates[len(DEPTHS) :]) if peer else (None, None)
            baseline = f"Salt, {their_depth} in flight" if peer else "Salt"
            yield Row(f"ping, {depth} in flight", "/s", ours, baseline, theirs, Goal("at least", 350), note)


def _best(rates):
    return max(zip(DEPTHS, rates, strict=True), key=lambda pair: statistics.median(pair[1]))
