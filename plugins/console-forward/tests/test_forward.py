"""``cheetah forward`` with a real server, agent and sockets."""

import os
import signal
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from support.deployment import PATIENCE_S, Deployment, Service, free_port


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("deployment")) as deployment:
        deployment.start_server(config='[[approvals]]\nactions = ["forward"]\ncallers = ["junior"]')
        deployment.start_agent(
            "db", "--allow", "forward", config='plugins.console-forward.to = ["127.0.0.1:*"]'
        )
        yield deployment


class Forward:
    """A running ``cheetah forward``, and the listener that it leads to."""

    def __init__(self, deployment, stack):
        self._stack = stack
        self.target = stack.enter_context(socket.create_server(("127.0.0.1", free_port()), backlog=200))
        self.target.settimeout(PATIENCE_S)
        line = ["forward", "--on", "db", f"0:127.0.0.1:{self.target.getsockname()[1]}"]
        self.service = Service(deployment.home, line, "Forwarding").start()
        stack.callback(self.service.kill)
        self.port = int(self.service.expect(r"Forwarding 127.0.0.1:(\d+)")[1])

    def dial(self):
        return self._stack.enter_context(socket.create_connection(("127.0.0.1", self.port), PATIENCE_S))

    def pair(self):
        near, far = self.dial(), self._stack.enter_context(self.target.accept()[0])
        far.settimeout(PATIENCE_S)
        return near, far


@pytest.fixture
def forward(deployment):
    with ExitStack() as stack:
        yield (forward := Forward(deployment, stack))
    assert "Traceback" not in "".join(forward.service.log + deployment.agents["db"].log)


def read_all(end):
    return b"".join(iter(lambda: end.recv(1 << 20), b""))


def say_all(end, data):
    end.sendall(data)
    end.shutdown(socket.SHUT_WR)


def newest(deployment):
    [listed] = deployment.request("GET", "/v1/history?limit=1")["commands"]
    return deployment.request("GET", f"/v1/history/{listed['id']}")


def test_many_connections_half_close_either_way_and_ctrl_c_leaves_the_counts(deployment, forward):
    pairs = [forward.pair() for _ in range(100)]
    pairs = [pair[::-1] if number % 2 else pair for number, pair in enumerate(pairs)]
    for number, (first, _) in enumerate(pairs):
        say_all(first, b"%03d" % number)
    for _, second in pairs:
        say_all(second, read_all(second) * 2)
    assert [read_all(first) for first, _ in pairs] == [b"%03d" % number * 2 for number in range(100)]
    near, far = forward.pair()
    near.sendall(b"!")
    assert far.recv(1) == b"!"
    assert forward.service.stop(signal.SIGINT) == 0
    for end in (near, far):
        with pytest.raises(ConnectionResetError):
            end.recv(1)
    record = newest(deployment)
    counts = {"connections": 101, "failed": 0, "bytes_sent": 451, "bytes_received": 450}
    assert (record["status"], record["payload"]) == ("applied", {**record["params"], **counts})


def test_a_stalled_connection_holds_up_no_other_and_both_outlast_a_restart(deployment, forward):
    (stalled, late), (near, far), data = forward.pair(), forward.pair(), os.urandom(32 << 20)
    with ThreadPoolExecutor() as pool:
        flood = pool.submit(say_all, stalled, data)
        pool.submit(say_all, near, data)
        begun = far.recv(4 << 20, socket.MSG_WAITALL)
        deployment.servers[0].kill()
        deployment.servers[0].start()
        assert begun + read_all(far) == data
        assert not flood.done()
        assert read_all(late) == data


def test_a_reset_is_passed_on_after_the_last_words(forward):
    near, far = forward.pair()
    near.sendall(b"?")
    assert far.recv(1) == b"?"
    far.sendall(b"sorry")
    far.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    far.close()
    assert near.recv(5) == b"sorry"
    with pytest.raises(ConnectionResetError):
        near.recv(1)

    near, far = forward.pair()
    far.close()
    with pytest.raises(ConnectionError):
        for _ in range(10_000):
            near.sendall(bytes(65536))

    forward.target.close()
    with pytest.raises(ConnectionResetError):
        forward.dial().recv(1)
    forward.service.expect("db could not connect to 127.0.0.1:.*Connection refused")


def test_a_cancel_from_elsewhere_ends_it_with_the_counts(deployment, forward):
    near, _ = forward.pair()
    deployment.request("POST", f"/v1/commands/{newest(deployment)['id']}/cancel")
    assert forward.service.wait() == 1
    with pytest.raises(ConnectionResetError):
        near.recv(1)
    assert newest(deployment)["payload"]["connections"] == 1


def test_ctrl_c_withdraws_one_that_waits_for_approval(deployment):
    login = {"CHEETAH_URL": deployment.login.url, "CHEETAH_TOKEN": deployment.token("junior")}
    line = ["forward", "--on", "db", f"0:127.0.0.1:{free_port()}"]
    service = Service(deployment.home, line, "waiting for approval", env=login).start()
    assert (service.stop(signal.SIGINT), newest(deployment)["status"]) == (1, "cancelled")


def test_what_cannot_be_forwarded_says_why(deployment):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        for ports, status, words in (
            (f"0:localhost:{port}", 1, "[plugins.console-forward]"),
            (f"{port}:127.0.0.1:{port}", 2, "cannot listen"),
            (f"127.0.0.1:{port}", 2, "local port"),
        ):
            done = deployment.cli("forward", "--on", "db", ports, status=status)
            assert (done.stdout, words in done.stderr) == ("", True), done.stderr
