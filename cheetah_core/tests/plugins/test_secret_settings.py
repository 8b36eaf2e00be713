"""Settings typed `Secret`: where they come from, and where they must not go."""

import json
import os
import subprocess
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
from pydantic import field_validator

from cheetah_core import ActionError, ConfigError, Model, NoParams, Secret, action, hookimpl
from cheetah_core.testing import open_harness

SECRET = 'correct "horse"/bättery'


class Account(Model):
    password: Secret[str] | None = None


class Settings(Model):
    token: Secret[str] = ""
    accounts: dict[str, list[Account]] = {}
    headers: dict[str, Secret[str]] = {}
    plain: dict[str, str] = {}
    whole: Secret[dict[str, str]] = {}

    @field_validator("token")
    @classmethod
    def _careless(cls, token):
        if token.startswith("bad"):
            raise ValueError(f"{token} is no token")
        return token


@action(summary="Return the settings.")
async def show(ctx, params: NoParams):
    return ctx.settings.model_dump(exclude_unset=True)


def plugin(*actions, **more):
    register = hookimpl(lambda: [show, *actions])
    return SimpleNamespace(
        **{"name": "p", "Settings": Settings, "cheetah_register_actions": register, **more}
    )


async def settings_from(table, **options):
    async with open_harness(plugins=[plugin()], settings={"p": table}, **options) as harness:
        return (await harness.run("show")).payload


async def test_a_secret_at_any_depth_comes_from_a_variable_and_no_other_table_is_taken_for_one(monkeypatch):
    monkeypatch.setenv("ACME", SECRET)

    def table(value):
        tables = {"plain": {"env": "ACME"}, "whole": {"file": "not-a-path-at-all"}}
        return {"token": value, "accounts": {"a": [{"password": value}]}, "headers": {"X": value}, **tables}

    assert await settings_from(table({"env": "ACME"})) == table(SECRET)


@pytest.mark.parametrize(
    ("content", "value"),
    [
        (b"two w0rds", "two w0rds"),
        (b"\xef\xbb\xbf two w0rds \r\n\r\n", "two w0rds"),
        (b"BEGIN-K\r\nEND-K", "BEGIN-K\nEND-K\n"),
    ],
)
async def test_a_file_is_read_however_it_was_saved(tmp_path, content, value):
    (tmp_path / "token").write_bytes(content)
    assert await settings_from({"token": {"file": str(tmp_path / "token")}}) == {"token": value}


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"env": "ACME_UNSET"}, "ACME_UNSET is not set"),
        ({"env": "A", "file": "b"}, 'or { env = "NAME" }'),
        ({"environment": "A"}, 'or { env = "NAME" }'),
        ({"file": "missing"}, "No such file"),
        ({"file": "pipe"}, "not a regular file"),
        ({"file": "blank"}, "blank is empty"),
        ({"file": "wide"}, "not UTF-8"),
        ("bad-and-secret", r"\*{8} is no token"),
    ],
)
async def test_a_fault_names_the_setting(tmp_path, monkeypatch, given, words):
    monkeypatch.chdir(tmp_path)
    os.mkfifo("pipe")
    (tmp_path / "blank").write_text("\n")
    (tmp_path / "wide").write_text("token", encoding="utf-16-le")
    with pytest.raises(ConfigError, match=f"plugins.p.token: .*{words}"):
        await settings_from({"token": given})


async def test_a_careless_plugin_shows_it_in_no_log_error_or_descriptor(caplog):
    @action(summary="Fail.")
    async def refuse(ctx, params: NoParams):
        raise ActionError("refused", f"no: {ctx.settings.token}", details={"sent": [ctx.settings.token]})

    @action(summary="Crash.")
    async def crash(ctx, params: NoParams):
        raise RuntimeError(ctx.settings, json.dumps(ctx.settings.token), ctx.settings.token.encode())

    @hookimpl
    def register(settings):
        schema = {"properties": {"token": {"default": settings.token}}}
        options = {"summary": f"As {settings.token}.", "schema": schema, "metadata": {"as": settings.token}}
        return [refuse, crash, action(name="described", **options)(lambda ctx, params: None)]

    careless = plugin(cheetah_register_actions=register)
    async with open_harness(plugins=[careless], settings={"p": {"token": SECRET}}) as harness:
        results = [await harness.run(name) for name in ("refuse", "crash", "get_policy", "get_actions")]
    assert results[0].error.message == "no: ********"
    assert "RuntimeError: (Settings(token='********'" in caplog.text
    assert "horse" not in f"{results} {harness.descriptors} {caplog.text}"


async def test_a_plugin_that_fails_to_open_does_not_show_it():
    @asynccontextmanager
    async def open_plugin(settings):
        raise ConnectionError(f"login {settings.token} refused")
        yield

    with pytest.raises(ConfigError, match=r"login \*{8} refused"):
        async with open_harness(plugins=[plugin(open_plugin=open_plugin)], settings={"p": {"token": SECRET}}):
            pass


async def test_its_file_is_closed_to_file_actions_also_if_its_plugin_is_not_enabled(tmp_path):
    @action(summary="Read a file.", schema=False)
    def read(ctx, params):
        with ctx.files.open(params["path"], "r") as file:
            return {"text": file.read()}

    for name in ("token", "idle", "other"):
        (tmp_path / name).write_text(f"content of {name}")
    (tmp_path / "link").symlink_to("token")
    settings = {
        "p": {"token": {"file": str(tmp_path / "token")}},
        "example-plugin": {"key": {"file": str(tmp_path / "idle")}},
    }
    async with open_harness(
        plugins=[plugin(read)], settings=settings, roots=[tmp_path], workdir=tmp_path
    ) as harness:
        codes = [
            (await harness.run("read", {"path": name})).code for name in ("token", "link", "idle", "other")
        ]
    assert codes == ["policy_denied"] * 3 + [None]


@pytest.mark.parametrize(("inherit", "printed"), [([], ""), (["*"], ""), (["ACME_LOGIN"], SECRET)])
async def test_its_variable_reaches_a_program_only_by_its_very_name(monkeypatch, inherit, printed):
    monkeypatch.setenv("ACME_LOGIN", SECRET)
    settings = {"p": {"token": {"env": "ACME_LOGIN"}}, "console-exec": {"inherit_env": inherit}}
    async with open_harness(plugins=[plugin(), "console-exec"], settings=settings) as harness:
        result = await harness.run("exec", {"command": 'printf %s "$ACME_LOGIN"'})
    assert result.payload["stdout"] == printed
    # The process is the application's, whose own programs are its own business.
    assert subprocess.check_output(["printenv", "ACME_LOGIN"], text=True) == f"{SECRET}\n"


async def test_a_variable_that_the_application_has_since_deleted_stays_deleted(monkeypatch):
    monkeypatch.setenv("ACME_LOGIN", SECRET)
    async with open_harness(plugins=[plugin()], settings={"p": {"token": {"env": "ACME_LOGIN"}}}):
        pass
    monkeypatch.delenv("ACME_LOGIN")
    settings = {"console-exec": {"inherit_env": ["ACME_LOGIN"]}}
    async with open_harness(plugins=["console-exec"], settings=settings) as harness:
        result = await harness.run("exec", {"command": 'printf %s "$ACME_LOGIN"'})
    assert result.payload["stdout"] == ""
