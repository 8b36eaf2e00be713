"""``cheetah token``, ``login``, ``logout`` and ``audit``."""

import json
import os
import sys
from typing import Any

import click

from cheetah_core.cli import echo_json
from cheetah_core.protocol import ConfigError, Refused, decode
from cheetah_core.support import Credential, login_path, printable
from cheetah_sdk import AsyncClient, Client, path_segment

from . import _show
from ._connect import Duration, asynchronous, json_option
from ._history import Moment


@click.group()
def token() -> None:
    """Make, list, revoke and resume tokens and join strings.

    \b
    Examples:
      cheetah token join --label role=web --uses 10 --ttl 1h
      cheetah token create deploy-bot --role operator --action exec --on role=web
      cheetah token create bot --role operator --action exec --param 'exec.argv=["systemctl","reload","*"]'
      cheetah token join --replace web-1
    """


async def _request(method: str, path: str, body: Any = None, **query: Any) -> Any:
    async with AsyncClient() as client:
        return await client.request(method, path, body, query=query)


@token.command()
@click.option("--label", "labels", multiple=True, metavar="KEY=VALUE", help="Given to each agent that joins.")
@click.option(
    "--uses", type=click.IntRange(1), default=1, show_default=True, help="How many agents may use it."
)
@click.option("--ttl", "ttl_ms", type=Duration(), default="1h", show_default=True, help="How long it works.")
@click.option(
    "--url", help="Where agents dial, by any transport's scheme.  [default: the server's public URL]"
)
@click.option("--replace", metavar="NAME", help="For a rebuilt machine: only that name, with its labels.")
@json_option
@asynchronous
async def join(
    labels: tuple[str, ...], uses: int, ttl_ms: int, url: str | None, replace: str | None, as_json: bool
) -> None:
    """Print a join string, for `cheetah agent --join` or `cheetah enroll`."""
    split = [label.partition("=") for entry in labels for label in entry.split(",")]
    if wrong := [key for key, equals, _ in split if not equals]:
        raise ConfigError(f"--label {wrong[0]!r} is not KEY=VALUE")
    body = {"labels": {key.strip(): value.strip() for key, _, value in split}, "uses": uses, "ttl_ms": ttl_ms}
    if url is not None:
        Credential(url, "unmade")  # A bad address is refused before a secret is made for it.
    made = await _request(
        "POST", "/v1/join-strings", body if replace is None else {**body, "replace": replace}
    )
    if url is not None:
        made["join"] = Credential(url, Credential.from_join_string(made["join"]).token).to_join_string()
    echo_json(made) if as_json else click.echo(made["join"])


@token.command()
@click.argument("name")
@click.option("--role", type=click.Choice(["admin", "operator", "viewer", "metrics"]), required=True)
@click.option("--action", "actions", multiple=True, metavar="GLOB", help="Only these actions.")
@click.option(
    "--param",
    "params",
    multiple=True,
    metavar="ACTION.PARAM=PATTERN",
    help="Only the params so named. * is any text, and a list is written as JSON. Repeat it for alternatives.",
)
@click.option("--on", metavar="SELECTOR", help="Only these agents.")
@click.option("--read-only", is_flag=True, help="Only actions that change nothing.")
@click.option("--ttl", "ttl_ms", type=Duration(), help="How long it works.  [default: until revoked]")
@json_option
@asynchronous
async def create(actions: tuple[str, ...], params: tuple[str, ...], as_json: bool, **terms: Any) -> None:
    """Print a token for a person or a program. It is shown only once."""
    globs = [glob.strip() for entry in actions for glob in entry.split(",")]
    terms |= {"params": _limits(params)} if params else {}
    made = await _request("POST", "/v1/tokens", {**terms, "actions": globs or None})
    echo_json(made) if as_json else click.echo(made["token"])


def _limits(options: tuple[str, ...]) -> dict[str, dict[str, list[Any]]]:
    limits: dict[str, dict[str, list[Any]]] = {}
    for option in options:
        key, equals, text = option.partition("=")
        action, _, name = key.rpartition(".")
        if not (equals and action and name):
            raise ConfigError(
                f"--param {option!r} is not ACTION.PARAM=PATTERN, as in 'read_file.path=/var/log/*'"
            )
        try:
            pattern = decode(text, unique=True) if text.lstrip().startswith(("[", "{", '"')) else text
        except Refused as error:
            raise ConfigError(
                f"""--param {key}: {error}; in a shell, quote it as in '{key}=["a","*"]'"""
            ) from None
        items = pattern.values() if isinstance(pattern, dict) else pattern
        if not all(isinstance(item, str) for item in items):
            raise ConfigError(f"--param {key}: values are matched as text, so put each in double quotes")
        limits.setdefault(action, {}).setdefault(name, []).append(pattern)
    return limits


def _scope(entry: dict[str, Any]) -> str:
    terms = {
        "actions": ",".join(entry.get("actions") or ()),
        **{
            f"{action}.{name}": "|".join(
                each if isinstance(each, str) else json.dumps(each) for each in patterns
            )
            for action, params in (entry.get("params") or {}).items()
            for name, patterns in params.items()
        },
        **{key: entry.get(key) for key in ("on", "read_only", "uses_left", "replace")},
        "suspended": bool(entry.get("suspended_at")),
    }
    return _show.pairs({**entry.get("labels", {}), **{key: value for key, value in terms.items() if value}})


@token.command("list")
@json_option
@asynchronous
async def list_(as_json: bool) -> None:
    """List the tokens and join strings that still work, or that a restore has suspended."""
    found = await _request("GET", "/v1/tokens")
    rows = [
        (
            entry["id"],
            entry["name"],
            entry.get("role", "join string"),
            _show.when_briefly(entry["expires_at"]) or "never",
            _scope(entry),
        )
        for entry in found["tokens"]
    ]
    echo_json(found) if as_json else _show.table(
        ("ID", "NAME", "ROLE", "EXPIRES", "SCOPE"), rows, empty="None."
    )


@token.command()
@click.argument("name", metavar="NAME|ID")
@asynchronous
async def revoke(name: str) -> None:
    """Revoke every token of a name, or one token or join string by id.

    Its connections are cut, its commands that have not started never do, and the join strings that it made are void.
    """
    for entry in (await _request("DELETE", f"/v1/tokens/{path_segment(name)}"))["tokens"]:
        click.echo(f"Revoked {entry['name']} ({entry['id']}).")


@token.command()
@click.argument("name", metavar="NAME|ID")
@asynchronous
async def resume(name: str) -> None:
    """Bring back a token or join string that a restore has suspended.

    Leave out any that was revoked after the backup was made: the backup does not know of that.
    """
    for entry in (await _request("POST", f"/v1/tokens/{path_segment(name)}/resume"))["tokens"]:
        click.echo(f"Resumed {entry['name']} ({entry['id']}).")


@click.command()
@click.argument("url", required=False)
@click.option("--url", "url_option", metavar="URL", hidden=True)
@click.option("--token", "secret", help="Visible in the process list, so prefer the prompt or stdin.")
def login(url: str | None, url_option: str | None, secret: str | None) -> None:
    """Check a token against a server, and store both for later commands.

    \b
    Examples:
      cheetah login https://cheetah.example.com:8470
      cheetah login https://cheetah.example.com:8470 < token.txt
    """
    url = url or url_option or os.environ.get("CHEETAH_URL")
    if not url:
        raise ConfigError("give the server's address, such as https://cheetah.example.com:8470")
    # The environment's token goes to its own server and no other.
    if secret is None and (os.environ.get("CHEETAH_URL") or url).rstrip("/") == url.rstrip("/"):
        secret = os.environ.get("CHEETAH_TOKEN") or None
    if secret is None and sys.stdin.isatty():
        secret = click.prompt("Token", hide_input=True, err=True)
    credential = Credential(url, _token_from_stdin() if secret is None else secret)
    with Client(credential.url, credential.token) as client:
        me = client.request("GET", "/v1/whoami")
    credential.save(login_path())
    click.echo(printable(f"Logged in to {credential.url} as {me['name']} ({me['role']})."))


def _token_from_stdin() -> str:
    try:
        return sys.stdin.buffer.read(4096).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ConfigError("the token is not UTF-8 text; save it with that encoding") from None


@click.command()
def logout() -> None:
    """Forget the stored login. Its token works until `cheetah token revoke`."""
    was_there = login_path().exists()
    login_path().unlink(missing_ok=True)
    click.echo("Logged out." if was_there else "No login is stored.")
    if os.environ.get("CHEETAH_TOKEN"):
        _show.say("CHEETAH_TOKEN is set, and still applies")


@click.command()
@click.option("--actor", "--who", "actor", metavar="NAME", help="What tokens of this name did.")
@click.option(
    "--event", "--what", "event", metavar="GLOB", help="Such as agent.revoke, 'agent.*' or '*.revoke'."
)
@click.option("--subject", metavar="NAME|ID", help="What was done to this agent, token, job or command.")
@click.option("--since", type=Moment(), help="After this time, or this long ago.")
@click.option("--until", type=Moment(), help="Before this time, or this long ago.")
@click.option("-n", "--limit", type=click.IntRange(1, 1000), default=50, show_default=True)
@click.option("--cursor", type=int, help="The next_cursor of the page before.")
@json_option
@asynchronous
async def audit(as_json: bool, **query: Any) -> None:
    """Show who administered, approved or cancelled what. `cheetah history` has who ran what."""
    found = await _request("GET", "/v1/audit", **query)
    rows = [
        (
            _show.when_briefly(e["at"]),
            e["actor"],
            e["event"],
            e["subject"],
            _show.pairs({k: v for k, v in e["details"].items() if v}),
        )
        for e in found["events"]
    ]
    echo_json(found) if as_json else _show.table(
        ("TIME", "WHO", "DID", "TO", "DETAILS"), rows, empty="Nothing matches."
    )
    if found["next_cursor"] is not None and not as_json:
        _show.say(f"there is more; add --cursor {found['next_cursor']}")
