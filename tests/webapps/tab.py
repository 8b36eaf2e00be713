"""A tab of an agent's browser, as the tasks use it."""

import itertools
from contextlib import contextmanager

from cheetah_sdk import SendOptions

_sessions = itertools.count(1)


class Tab:
    """Each action is a method, whose one positional argument is the selector. It returns the payload."""

    def __init__(self, client, agent, tab_id, after=None):
        self._client, self._agent, self._id, self._after = client, agent, tab_id, after

    def __getattr__(self, action):
        def run(selector=None, **params):
            params |= {"selector": selector} if selector else {}
            record = self._client.call(self._agent, action, params, SendOptions(target={"tab_id": self._id}))
            assert record.status == "applied", f"{action} {params}: {record.error}"
            if self._after:
                self._after(self, action)
            return record.payload

        return run

    def screenshot(self, selector=None):
        """Of an element, or else of the full page."""
        capture = {"screenshot_selector": selector} if selector else {"screenshot_full_page": True}
        options = SendOptions(target={"tab_id": self._id}, capture=capture)
        record = self._client.call(self._agent, "capture", {}, options)
        assert record.screenshot, record
        return record.screenshot

    def other(self, tab_id):
        """One that this one has opened."""
        return Tab(self._client, self._agent, tab_id)

    def stranger(self, url):
        """A context manager for a tab that shares no cookies with this one."""
        return open_tab(self._client, self._agent, url)


@contextmanager
def open_tab(client, agent, url, after=None):
    """In a session of its own. ``after(tab, action)`` is called after each action."""
    session = f"task-{next(_sessions)}"
    opened = client.call(agent, "create_tab", {"url": url, "session": session}).raise_for_status()
    try:
        yield Tab(client, agent, opened.payload["tab_id"], after)
    finally:
        client.call(agent, "close_session", {"session": session}).raise_for_status()
