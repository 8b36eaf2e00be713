import pytest
from support.deployment import Service, cheetah, free_port

from cheetah_core.cli import host_name
from cheetah_core.support import find_login
from cheetah_sdk import Client, Refused


def test_up_is_logged_in_while_it_runs_denies_by_default_and_keeps_history(home):
    up = Service(home, ["up", "--listen", f"127.0.0.1:{free_port()}", "--allow", "exec"], "connected as")
    try:
        up.start()
        first_login = find_login()
        assert cheetah(home, "exec", "--on", host_name(), "--", "echo", "hi").stdout == "hi\n"
        second = cheetah(home, "up", "--listen", f"127.0.0.1:{free_port()}", status=2)
        assert "another server is using" in second.stderr
        with Client() as client:
            assert client.call(host_name(), "list_dir", {"path": "."}).status == "denied"
        up.kill()
        assert find_login() is None

        up.start()
        with Client() as client:
            assert [command["action"] for command in client.history.list()] == ["list_dir", "exec"]
        with Client(first_login.url, first_login.token) as stale, pytest.raises(Refused):
            stale.agents()
        assert up.stop() == 0
        assert find_login() is None
    finally:
        up.kill()
