import gc
import tracemalloc

import pytest

from cheetah_sdk import Refused


def test_a_query_in_the_path_is_sent(client):
    for _ in range(2):
        client.call("web-1", "ping")
        client.call("web-2", "ping")
    assert len(client.request("GET", "/v1/history?limit=1")["commands"]) == 1
    both = client.request("GET", "/v1/history?limit=2", query={"agent": "web-1", "action": None})
    assert [command["agent"] for command in both["commands"]] == ["web-1", "web-1"]


@pytest.mark.parametrize("refused", ["token", "agent"])
def test_refused_sends_are_not_kept(fleet, refused):
    client = fleet.client(f"wrong.{fleet.login.fingerprint}" if refused == "token" else None)

    def held_after(sends):
        for _ in range(sends):
            with pytest.raises(Refused):
                client.send("nobody", "write_file", {"content": "x" * 500_000})
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    held_after(1)
    tracemalloc.start()
    try:
        assert held_after(20) < 4_000_000  # They come to 10 MB.
    finally:
        tracemalloc.stop()
