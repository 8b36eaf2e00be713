"""A tab of an agent's browser, as the tasks use it."""

import itertools
from contextlib import contextmanager

from cheetah_sdk import SendOptions

_sessions = itertools.count(1)


class Tab:
    """Each action is a method, whose one positional argument is the selector. It returns the payload."""

    def __init__(self, client, agent, tab_id):
        self._client, self._agent, self._id = client, agent, tab_id

    def __getattr__(self, action):
        def run(selector=None, **params):
            params |= {"selector": selector} if selector else {}
            record = self._client.call(self._agent, action, params, SendOptions(target={"tab_id": self._id}))
            assert record.status == "applied", f"{action} {params}: {record.error}"
            return record.payload

        return run

    def other(self, tab_id):
        """One that this one has opened."""
        return Tab(self._client, self._agent, tab_id)

    def stranger(self, url):
        """A context manager for a tab that shares no cookies with this one."""
        return open_tab(self._client, self._agent, url)


@contextmanager
def open_tab(client, agent, url):
    """In a session of its own."""
    session = f"task-{next(_sessions)}"
    opened = client.call(agent, "create_tab", {"url": url, "session": session}).raise_for_status()
    try:
        yield Tab(client, agent, opened.payload["tab_id"])
    finally:
        client.call(agent, "close_session", {"session": session}).raise_for_status()
