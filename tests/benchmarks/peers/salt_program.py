"""Runs on Salt's Python as ``master``, ``minion`` or ``caller``, followed by ``-c FOLDER``.

The caller reads a JSON list of a method's name and arguments from each line, and prints what it returns.
"""

import json
import sys
import time

import salt.utils.network

_MINION = "minion"
_PATIENCE_S = 60


class Caller:
    def __init__(self, client):
        self._client = client

    def _publish(self):
        return self._client.run_job(_MINION, "test.ping", listen=True).get("jid")

    def _next_answer(self, wait_s):
        """The id of the next job to return, if one does in time."""
        event = self._client.event.get_event(wait_s, rf"salt/job/\d+/ret/{_MINION}$", match_type="regex")
        assert event is None or event["return"] is True, event
        return event and event["jid"]

    def ping(self):
        started = time.perf_counter()
        answers = self._client.cmd(_MINION, "test.ping", timeout=_PATIENCE_S)
        seconds = time.perf_counter() - started
        assert answers == {_MINION: True}, answers
        return seconds

    def ping_rate(self, in_flight, seconds):
        started, waiting, count = time.perf_counter(), set(), 0
        while (sending := time.perf_counter() < started + seconds) or waiting:
            if sending and len(waiting) < in_flight:
                waiting.add(self._publish())
                count += 1
            else:
                job = self._next_answer(_PATIENCE_S)
                assert job, "a ping was lost"
                waiting.discard(job)
        return count / (time.perf_counter() - started)

    def until_answered(self, every_s):
        deadline, sent = time.monotonic() + _PATIENCE_S, set()
        while time.monotonic() < deadline:
            sent.add(self._publish())
            if (job := self._next_answer(every_s)) and job in sent:
                return
        raise TimeoutError("the minion did not answer")


def serve_calls(folder):
    from salt.client import LocalClient

    answers, sys.stdout = sys.stdout, sys.stderr  # The client prints notices of its own.
    with LocalClient(f"{folder}/master") as client:
        caller = Caller(client)
        for line in sys.stdin:
            method, *arguments = json.loads(line)
            print(json.dumps(getattr(caller, method)(*arguments)), file=answers, flush=True)


if __name__ == "__main__":
    # Some grains resolve the machine's name whatever the settings say. An address needs no query.
    salt.utils.network.get_fqhostname = lambda: "127.0.0.1"
    if (role := sys.argv.pop(1)) == "caller":
        serve_calls(sys.argv[-1])
    else:
        import salt.scripts

        getattr(salt.scripts, f"salt_{role}")()
