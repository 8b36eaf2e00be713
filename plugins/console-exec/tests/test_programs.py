"""The ``programs`` setting."""

import pytest

from cheetah_core import ConfigError
from cheetah_core.testing import check_guards

PROGRAMS = [
    ["echo", "status", "*"],
    ["echo", "/var/log/*"],
    ["echo", "-f*"],
    ["echo", "--unit=*"],
    ["echo", "../logs/*"],
    ["echo", "[ab]?*"],
    ["sh", "deploy.sh"],
]
ALLOWED = [
    ["echo", "status", "nginx"],
    ["echo", "status", "v1..v2"],
    ["echo", "/var/log/app/a.log"],
    ["echo", "--unit=a"],
    ["echo", "../logs/a"],
    ["echo", "[ab]?c"],
]
REFUSED = [
    ["echo", "status"],
    ["echo", "status", "a", "b"],
    ["echo", "status", "--host=elsewhere"],
    ["echo", "status nginx"],
    ["./echo", "status", "nginx"],
    ["echo", "/var/log/../../etc/shadow"],
    ["echo", "/var/log/.."],
    ["echo", "--unit=../a"],
    ["echo", "-f../a"],
    ["echo", "../logs/../a"],
    ["echo", "axc"],
]


async def test_only_the_listed_vectors_pass(open_agent):
    async with open_agent(programs=PROGRAMS) as harness:
        await check_guards(
            harness,
            allowed=[("exec", {"argv": argv}) for argv in ALLOWED],
            refused=[("exec", {"argv": argv}) for argv in REFUSED],
        )
        result = await harness.run("exec", {"argv": ["echo", "status", "$(id); id"]})
    assert result.payload["stdout"] == "status $(id); id"


@pytest.mark.parametrize(
    "params",
    [
        {"command": "sh deploy.sh"},
        {"argv": ["sh", "uploads/deploy.sh"]},
        {"argv": ["sh", "deploy.sh"], "env": {"PATH": "uploads"}},
        {"argv": ["sh", "deploy.sh"], "cwd": "uploads"},
    ],
)
async def test_neither_shell_nor_env_nor_cwd_gets_round_the_list(open_agent, tmp_path, params):
    (tmp_path / "uploads").mkdir()
    (tmp_path / "uploads/deploy.sh").write_text("true")
    async with open_agent(programs=PROGRAMS) as harness:
        result = await harness.run("exec", params)
    assert (result.status, result.started) == ("denied", False)
    assert result.error.details["rule"] == "plugins.console-exec.programs"


async def test_an_empty_list_allows_nothing(open_agent):
    async with open_agent(programs=[]) as harness:
        assert (await harness.run("exec", {"argv": ["true"]})).status == "denied"


@pytest.mark.parametrize("programs", [["uptime"], [[]], "uptime"])
async def test_a_malformed_list_stops_startup(open_agent, programs):
    with pytest.raises(ConfigError, match=r"plugins\.console-exec\.programs"):
        async with open_agent(programs=programs):
            pass
