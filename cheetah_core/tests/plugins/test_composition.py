"""Startup, with plugins found through real entry points."""

import json
import sys
from functools import partial

import importlib_metadata
import pytest
from click.testing import CliRunner

from cheetah_core import CheetahError, ConfigError
from cheetah_core.testing import open_harness

PRELUDE = """
import trio
from contextlib import asynccontextmanager
from dataclasses import replace
from types import SimpleNamespace as Provider
from cheetah_core import *

@action(summary="Greet.")
async def greet(ctx, params: NoParams):
    return {"settings": dict(ctx.settings), "state": ctx.state}

EVERYTHING = dict.fromkeys(
    "default resolve state settle screenshot dom read_definition compile parse enroll open_endpoint".split(),
    list,
)
"""


def registers(kind, items):
    return f"\n@hookimpl\ndef cheetah_register_{kind}():\n    return {items}\n"


def opens(body):
    return "\n@asynccontextmanager\nasync def open_plugin(settings, host):\n    " + body.replace(
        "\n", "\n    "
    )


GREETS = registers("actions", "[greet]")


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs plugin NAME as the distribution acme-NAME 1.2. No other distribution's plugins are seen."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("CHEETAH_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(
        importlib_metadata, "distributions", partial(importlib_metadata.distributions, path=[str(tmp_path)])
    )
    modules = []

    def install(name, source, *, point=None):
        modules.append(module := f"acme_{name}")
        (tmp_path / f"{module}.py").write_text(PRELUDE + source)
        info = tmp_path / f"{module}-1.2.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: acme-{name}\nVersion: 1.2\n")
        (info / "entry_points.txt").write_text(f"[cheetah.plugins]\n{point or name} = {module}\n")

    yield install
    for module in modules:
        sys.modules.pop(module, None)


async def refusal(*plugins, **options):
    with pytest.raises(ConfigError) as caught:
        async with open_harness(plugins=plugins, **options):
            pass
    return caught.value.message


FAULTS = {
    "import error": ("import absent_library", "No module named 'absent_library'"),
    "syntax error": ("def (", "SyntaxError"),
    "exit on import": ("raise SystemExit(3)", "SystemExit"),
    "open fails": (opens("raise OSError('no device')\nyield"), "no device"),
    "open is no context manager": ("def open_plugin(settings): return 1", "failed to open"),
    "misspelt hook": (registers("action", "[]"), "did you mean 'cheetah_register_actions'"),
    "unprefixed hook": ("@hookimpl\ndef register_actions(): return []", "no hook named register_actions"),
    "undecorated hook": (GREETS.replace("@hookimpl", ""), "not decorated"),
    "async hook": (GREETS.replace("def", "async def"), "is async"),
    "wrapper": ("@hookimpl(wrapper=True)\ndef cheetah_register_actions(): yield", "is a wrapper"),
    "old wrapper": ("@hookimpl(hookwrapper=True)\ndef cheetah_register_actions(): yield", "is a wrapper"),
    "unknown argument": (GREETS.replace("()", "(config)"), "config"),
    "hook raises": (registers("actions", "1 / 0"), "ZeroDivisionError"),
    "no list": (registers("actions", "greet"), "cheetah_register_actions"),
    "no action": (registers("actions", "[greet.handler]"), "which is no Action"),
    "no provider": (registers("targets", "[Provider(kind='a')]"), "which is no TargetProvider"),
    "unusable kind": (registers("targets", "[Provider(kind=[], **EVERYTHING)]"), "unhashable"),
    "bad action name": (registers("actions", "[replace(greet, name='a b')]"), "action name 'a b'"),
    "bad schema": (registers("actions", "[replace(greet, params={'type': 'thing'})]"), "'thing'"),
    "unknown target": (registers("actions", "[replace(greet, target='tab_id')]"), "'tab_id'"),
    "core action": (registers("actions", "[replace(greet, name='ping')]"), "core (cheetah-core"),
    "missing setting": ("class Settings(Model):\n    url: str", "plugins.one.url"),
    "missing requirement": ("requires = ['absent']", "'absent', which is not installed"),
    "requires text": ("requires = 'absent'", "must be a list"),
    "requires itself": ("requires = ['one']", "require each other"),
    "late hook": (
        opens("globals()['cheetah_register_actions'] = hookimpl(lambda: [greet])\nyield"),
        "too late",
    ),
}


@pytest.mark.parametrize(("source", "cause"), FAULTS.values(), ids=FAULTS)
async def test_a_fault_stops_startup_and_names_the_distribution(install, source, cause):
    install("one", source)
    message = await refusal("one")
    assert "acme-one 1.2" in message
    assert cause in message


@pytest.mark.parametrize(
    ("table", "cause"), [({"prot": 1}, "did you mean 'port'"), ({"port": "many"}, "plugins.one.port")]
)
async def test_bad_settings_stop_startup_before_any_plugin_opens(install, table, cause):
    install("first", opens("raise RuntimeError('opened')\nyield"))
    install("one", "class Settings(Model):\n    port: int = 1")
    message = await refusal("first", "one", settings={"one": table})
    assert "acme-one 1.2" in message
    assert cause in message


async def test_a_misspelt_plugin_name_gets_a_suggestion(install):
    install("backup", "")
    assert "did you mean 'backup'" in await refusal("bakcup")
    assert "did you mean 'backup'" in await refusal("backup", settings={"bakcup": {}})


@pytest.mark.parametrize(
    "source",
    [
        GREETS,
        registers("targets", "[Provider(kind='same', **EVERYTHING)]"),
        registers("capture_providers", "[Provider(kind='same', **EVERYTHING)]"),
        registers("parser_engines", "[Provider(name='same', **EVERYTHING)]"),
        registers("transports", "[Provider(schemes=['same'], **EVERYTHING)]"),
    ],
    ids=["action", "target", "capture", "engine", "transport"],
)
async def test_a_duplicate_names_both_distributions(install, source):
    install("one", source)
    install("two", source)
    assert "both one (acme-one 1.2) and two (acme-two 1.2)" in await refusal("one", "two")


async def test_two_distributions_cannot_share_a_plugin_name(install):
    install("one", "")
    install("two", "", point="one")
    assert "one (acme-one 1.2) and one (acme-two 1.2)" in await refusal("one")


async def test_adding_to_a_list_that_a_hook_has_returned_is_too_late(install):
    install("one", "ACTIONS = []" + registers("actions", "ACTIONS") + opens("yield ACTIONS"))
    install("two", "requires = ['one']" + opens("host.required['one'].append(greet)\nyield"))
    assert "one (acme-one 1.2) registers too late" in await refusal("two")


async def test_a_running_agent_is_frozen(install):
    install("one", "ACTIONS = []" + registers("actions", "ACTIONS"))
    async with open_harness(plugins=["one"]) as harness:
        sys.modules["acme_one"].ACTIONS.append(sys.modules["acme_one"].greet)
        assert (await harness.run("greet")).code == "unknown_action"
        assert (await harness.run("get_actions")).payload["actions"] == list(harness.descriptors.values())


async def test_only_enabled_plugins_and_their_requirements_are_imported(install):
    install("base", opens("yield 'from base'"))
    install("off", "")
    settings = "requires = ['base']\nclass Settings(Model):\n    port: int = 1"
    install("one", settings + GREETS + opens("yield host.required['base']"))
    async with open_harness(plugins=["one"], settings={"one": {"port": 2}, "off": {"a": 1}}) as harness:
        assert (await harness.run("greet")).payload == {"settings": {"port": 2}, "state": "from base"}
    assert "acme_off" not in sys.modules


async def test_a_failed_startup_closes_what_it_opened_and_no_plugin_can_hide_it(install, capsys):
    for name in ("one", "two"):
        install(name, opens(f"try: yield\nexcept Exception: print('{name} closed')"))
    install("three", opens("raise OSError('no device')\nyield"))
    assert "acme-three 1.2" in await refusal("one", "two", "three")
    assert capsys.readouterr().out == "two closed\none closed\n"


async def test_a_plugin_whose_task_crashes_is_named(install):
    crash = "async def crash(): raise OSError('no device')\n"
    install("one", opens(f"{crash}async with trio.open_nursery() as tasks: tasks.start_soon(crash); yield"))
    install("two", opens("await trio.sleep_forever()\nyield"))
    with pytest.raises(CheetahError, match=r"acme-one 1\.2.*no device"):
        async with open_harness(plugins=["one", "two"]):
            pass


@pytest.fixture
def cheetah_plugins():
    point = importlib_metadata.distribution("cheetah-core").entry_points["plugins"]
    return lambda *arguments: CliRunner().invoke(point.load(), arguments, catch_exceptions=False)


def test_the_listing_shows_the_rest_beside_a_broken_plugin(install, cheetah_plugins, tmp_path):
    install("broken", "raise ValueError('no \\x1b[2J device')")
    install("noisy", "print('hello')" + GREETS)
    install("sticky", opens("yield\nraise OSError('cannot close')"))
    result = cheetah_plugins("--json")
    broken, noisy, sticky = json.loads(result.stdout)["plugins"]
    assert result.exit_code == 1
    assert noisy == {
        "name": "noisy",
        "distribution": "acme-noisy",
        "version": "1.2",
        "source": str(tmp_path),
        "enabled": True,
        "contributions": {"actions": ["greet"]},
        "error": None,
    }
    assert ("device" in broken["error"], "cannot close" in sticky["error"]) == (True, True)
    text = cheetah_plugins().stdout
    for part in ("broken  acme-broken 1.2", "BROKEN", r"no \x1b[2J device", "actions: greet"):
        assert part in text


def test_the_listing_does_not_import_a_disabled_plugin(install, cheetah_plugins, tmp_path):
    install("base", GREETS)
    install("off", "")
    install("one", "requires = ['base']")
    (tmp_path / "agent.toml").write_text("enable = ['one']")
    result = cheetah_plugins("--json", "--config", str(tmp_path / "agent.toml"))
    listed = {plugin["name"]: plugin["enabled"] for plugin in json.loads(result.stdout)["plugins"]}
    assert (result.exit_code, listed) == (0, {"base": True, "off": False, "one": True})
    assert "acme_off" not in sys.modules
