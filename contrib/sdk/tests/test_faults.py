import functools
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest
from support.deployment import Deployment, free_port, until

from cheetah_sdk import AsyncClient, Client, ConfigError, Refused, SendOptions, Unreachable, output_bytes


def nested(depth):
    return functools.reduce(lambda inner, _: [inner], range(depth), [])


def both_ways(client):
    """Commands travel over the WebSocket, and the rest over HTTP."""
    return (lambda: client.call("web-1", "ping")), client.agents


def test_a_wrong_token_is_refused(fleet):
    for attempt in both_ways(fleet.client(f"wrong.{fleet.login.fingerprint}")):
        with pytest.raises(Refused, match="token") as raised:
            attempt()
        assert raised.value.code == "unauthorized"


def test_another_servers_token_is_never_sent(fleet):
    for attempt in both_ways(fleet.client(f"secret.{'0' * 64}")):
        with pytest.raises(Refused, match="does not have the CA that the token was issued under"):
            attempt()
    for attempt in both_ways(fleet.client("secret")):
        with pytest.raises(Unreachable, match="certificate"):
            attempt()


def test_revoking_a_token_ends_its_waits(fleet, client):
    leaver = fleet.client(fleet.token("leaver"))
    command = leaver.send("web-1", "exec", {"argv": ["sleep", "300"]})
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(command.wait)
        client.request("DELETE", "/v1/tokens/leaver")
        assert waiting.exception(30).code == "unauthorized"
    for attempt in both_ways(leaver):
        with pytest.raises(Refused, match="revoked"):
            attempt()
    client.command(command.id).cancel()


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_server_that_never_answered_is_not_waited_for(backend, scheme):
    url = f"{scheme}://127.0.0.1:{free_port()}"

    async def main():
        async with AsyncClient(url, "token", retry_s=3600) as client:
            for attempt in both_ways(client):
                with pytest.raises(Unreachable, match=f"cannot reach {url}: Connection refused"):
                    await attempt()

    anyio.run(main, backend=backend)


def test_bad_requests_name_their_fault_and_disturb_no_other_call(client, remote):
    script = "until [ -e go ]; do sleep .02; done; echo unharmed"
    bad = [
        ({"content": "x" * 2_000_000}, None, "too_large", "client.upload"),
        ({"content": "x" * (1024 * 1024 - 500)}, None, "too_large", "client.upload"),
        ({"content": nested(100)}, None, "too_deep", "nested"),
        ({"content": nested(100_000)}, None, "too_deep", "nested"),
        ({"content": b"bytes"}, None, "invalid_json", "bytes"),
        ({"content": float("nan")}, None, "invalid_json", "float"),
        ({"content": "\ud800"}, None, "invalid_json", "Unicode"),
        ({}, SendOptions(timeout_ms=-1), "invalid_request", "timeout_ms"),
        ({}, SendOptions(capture={"screnshot": True}), "invalid_request", "screnshot"),
    ]
    with ThreadPoolExecutor() as pool:
        other = pool.submit(client.call, "web-1", "exec", {"command": script, "cwd": str(remote)})
        try:
            for params, options, code, cause in bad:
                with pytest.raises(Refused, match=cause) as raised:
                    client.call("web-1", "write_file", params, options)
                assert raised.value.code == code
            assert "did you mean 'exec'" in client.call("web-1", "exce").error.message
            assert client.call("web-1", "exec", {"argv": 3}).error.code == "invalid_param"
        finally:
            (remote / "go").touch()
        assert other.result().payload["stdout"] == "unharmed"


def test_the_login_comes_from_the_environment_or_the_store(fleet, home, monkeypatch):
    with pytest.raises(ConfigError, match="cheetah login"):
        Client().agents()
    monkeypatch.setenv("CHEETAH_URL", fleet.login.url)
    with Client(token=fleet.login.token) as client:
        assert len(client.agents()) == 2
    monkeypatch.delenv("CHEETAH_URL")
    fleet.login.save(home / "login.json")
    with Client() as client:
        assert len(client.agents()) == 2
    with pytest.raises(ConfigError, match="the stored login is for"):
        Client(f"https://127.0.0.1:{free_port()}").agents()


def test_ctrl_c_while_waiting_for_a_lease_gives_up_the_place(fleet, client, request):
    # A test run in the background starts with SIGINT ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    target = {"flow_id": client.call("web-1", "create_flow").payload["id"]}

    def waiting():
        return list(client.history.list(action="acquire_lease", caller="impatient"))

    def interrupt():
        until(waiting)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    with client.lease("web-1", target), fleet.client(fleet.token("impatient")) as impatient:
        with pytest.raises(KeyboardInterrupt):
            threading.Thread(target=interrupt).start()
            with impatient.lease("web-1", target):
                pass
        assert client.command(waiting()[0]["id"]).wait().status == "cancelled"


def test_calls_and_progress_ride_out_a_server_restart(tmp_path):
    with Deployment(tmp_path) as fleet, ThreadPoolExecutor() as pool:
        server = fleet.start_server()
        fleet.start_agent("web-1", "--allow", "exec")
        client, hasty = fleet.client(), fleet.client(retry_s=0.1)
        hasty.call("web-1", "ping")
        wait = "for _ in $(seq 3000); do [ -e go ] || sleep .02; done"
        calling = pool.submit(client.call, "web-1", "exec", {"command": f"echo >> runs; {wait}; echo done"})
        events = client.send("web-1", "exec", {"command": f"echo one; {wait}; echo two"}).progress()
        assert output_bytes(next(events)) == b"one\n"
        streaming = pool.submit(list, events)
        until((fleet.root / "runs").exists)

        server.kill()
        (fleet.root / "go").touch()
        late = pool.submit(client.call, "web-1", "ping", None, SendOptions(queue_ms=60_000))
        with pytest.raises(Unreachable, match="may have been accepted"):
            hasty.call("web-1", "ping")
        server.start()

        assert calling.result().payload["stdout"] == "done"
        assert (fleet.root / "runs").read_text() == "\n"
        assert list(map(output_bytes, streaming.result())) == [b"two\n"]
        assert late.result().status == hasty.call("web-1", "ping").status == "applied"
