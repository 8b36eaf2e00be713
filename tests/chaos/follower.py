"""Follows events by cursor through whatever befalls the servers, and then checks what it saw."""

import random
import threading
import time
from collections import Counter, defaultdict

import httpx


class Follower(threading.Thread):
    """Each request goes to any node, and for a page of any size."""

    def __init__(self, deployment, seed):
        super().__init__(daemon=True)
        self.seen = []
        self._refusals = []
        self._urls = [server.url for server in deployment.servers]
        headers = {"Authorization": f"Bearer {deployment.login.token}"}
        self._http = httpx.Client(headers=headers, trust_env=False, timeout=60)
        self._random = random.Random(seed)
        self._after = {}
        self._finished = False

    def run(self):
        while not self._finished:
            try:
                self._read(self.seen, self._after, wait_ms=200, limit=self._random.choice([1, 7, 1000]))
            except httpx.TransportError:
                time.sleep(0.02)

    def finish(self):
        self._finished = True
        self.join()

    def close(self):
        self.finish()
        self._http.close()

    def _read(self, events, after, **query):
        response = self._http.get(f"{self._random.choice(self._urls)}/v1/events", params=after | query)
        if response.is_success:
            events += (page := response.json())["events"]
            after["after"] = page["next"]
            return page["events"]
        if response.status_code != 503:
            self._refusals.append(f"the follower was refused: {response.text}")
        return None

    def violations(self, stored):
        """For when all is quiet. ``stored`` is history, by id."""
        self.finish()
        whole, start = [], {}
        while self._read(whole, start):
            pass
        while self._read(self.seen, self._after):
            pass
        yield from self._refusals
        times = Counter(event["cursor"] for event in self.seen)
        yield from (f"event {cursor} was seen {count} times" for cursor, count in times.items() if count > 1)
        yield from (f"the follower missed {event}" for event in whole if event["cursor"] not in times)
        if self.seen[: len(whole)] != whole:
            yield "the follower saw events in another order than a later reader"
        yield from _untrue(self.seen, stored)


def _untrue(events, stored):
    endings, moves = defaultdict(list), defaultdict(list)
    for event in events:
        if event["type"] == "command.ended":
            endings[event["data"]["id"]].append(event["data"])
        elif event["type"].startswith("agent."):
            moves[event["agent"]].append(event["type"])
    for command_id in endings.keys() | stored.keys():
        told, status = endings[command_id], stored.get(command_id, {}).get("status")
        if not told or told[-1]["status"] != status:
            yield f"{command_id} is {status}, and its events say {[each['status'] for each in told]}"
        elif [each["replaces"] for each in told] != [None, *["unknown"] * (len(told) - 1)]:
            yield f"{command_id} ended more than once: {told}"
    for agent, told in moves.items():
        if set(told[::2]) != {"agent.online"} or "agent.online" in told[1::2]:
            yield f"{agent} did not come and go in turn: {told}"
