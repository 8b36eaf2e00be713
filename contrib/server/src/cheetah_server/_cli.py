"""``cheetah server``."""

import asyncio
import logging
import resource
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from cheetah_core.support import Credential, home, loading, log_to_stderr, login_path

from ._config import ServerConfig

# The web and database libraries take most of a second to load, so `cheetah --help` leaves them be.
if TYPE_CHECKING:
    from ._serving.server import Server

F = TypeVar("F", bound=Callable[..., Any])

log = logging.getLogger("cheetah.server")


def _store_options(command: F) -> F:
    for option in (
        click.option(
            "--blobs", metavar="URL", help="A folder, or s3://bucket/prefix.  [default: in CHEETAH_HOME]"
        ),
        click.option(
            "--database",
            metavar="URL",
            envvar="CHEETAH_DATABASE",
            show_envvar=True,
            help="postgresql://...  [default: SQLite in CHEETAH_HOME]",
        ),
        click.option(
            "--config",
            type=click.Path(path_type=Path),
            help="The server's settings.  [default: server.toml in CHEETAH_HOME, if there is one]",
        ),
    ):
        command = option(command)
    return command


def load_server_config(config: Path | None = None, **overrides: Any) -> ServerConfig:
    default = home() / "server.toml"
    return ServerConfig.load(config or (default if default.exists() else None), **overrides)


@click.group(invoke_without_command=True)
@click.option("--listen", metavar="HOST:PORT", help="Off loopback it serves TLS.  [default: 127.0.0.1:8470]")
@click.option("--public-url", metavar="URL", help="The address that join strings carry.")
@click.option("--tls", is_flag=True, help="Serve TLS on loopback too.")
@_store_options
@click.option("--log-json", is_flag=True, help="Log one JSON object a line.")
@click.pass_context
def server(ctx: click.Context, /, log_json: bool, **options: Any) -> None:
    """Run a server, for agents to join and callers to send commands through.

    Its first start stores an admin login, so the other commands work on this machine at once.
    SIGHUP reloads its certificate.

    \b
    Examples:
      cheetah server
      cheetah server --listen 0.0.0.0:8470 --public-url https://cheetah.example.com:8470
      cheetah server backup /var/backups/cheetah-monday
    """
    ctx.obj = options
    if ctx.invoked_subcommand is None:
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # Until there is something to reload.
        import uvloop

        config = load_server_config(**options)
        log_to_stderr(as_json=log_json)
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)  # Each agent takes a descriptor.
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        # The writer gives up the interpreter's lock for each row, and by default waits 5 ms to have it back.
        sys.setswitchinterval(0.0002)
        uvloop.run(_serve(config))


async def _serve(config: ServerConfig) -> None:
    with loading():
        from ._serving.server import open_server

    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with open_server(config, home() / "server") as running:
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, running.reload_certificate)
        await _keep_login(running, _draft_login())
        log.info("listening on %s", running.public_url)
        await stop.wait()


def _draft_login() -> Path:
    return home() / "server" / "first-login.json"


async def _keep_login(running: "Server", draft: Path) -> None:
    """The first login stays in ``draft`` until the database has its token, for the start after a crash."""
    stored = Credential.load(login_path())
    if stored is None:
        if not await running.has_tokens():
            await running.create_admin("admin", save_to=draft)
        if (drafted := Credential.load(draft)) and (first := await running.recognize(drafted)):
            first.save(login_path())
            log.info("stored an admin login in %s", login_path())
    elif moved := await running.recognize(stored):
        if moved != stored:
            moved.save(login_path())
    elif not await running.has_tokens():
        log.warning("this machine is logged in elsewhere; `cheetah server token NAME` makes an admin token")
    draft.unlink(missing_ok=True)


def _stores(ctx: click.Context, options: dict[str, Any]) -> tuple[ServerConfig, str, str]:
    from ._serving.startup import store_locations
    from ._store import check_driver

    config = load_server_config(**{**ctx.obj, **{key: value for key, value in options.items() if value}})
    check_driver(config.database)
    return config, *store_locations(config, home() / "server")


@server.command()
@click.argument("folder", type=click.Path(path_type=Path, file_okay=False))
@_store_options
@click.pass_context
def backup(ctx: click.Context, /, folder: Path, **options: Any) -> None:
    """Copy the database and blobs into a new FOLDER. Servers may keep running."""
    from ._store.backup import back_up

    missing = asyncio.run(back_up(*_stores(ctx, options)[1:], folder))
    click.echo(f"Backed up to {folder}.")
    _exit_for(missing)


@server.command()
@click.argument("folder", type=click.Path(path_type=Path, exists=True, file_okay=False))
@_store_options
@click.pass_context
def restore(ctx: click.Context, /, folder: Path, **options: Any) -> None:
    """Fill a new database and blob store from a backup, and print a new admin token.

    Unfinished commands become unknown. Every token, join string and agent is suspended, since it may have
    been revoked after the backup: `cheetah token resume NAME` and `cheetah agents resume SELECTOR` bring them back.
    """
    from ._access.recovery import admin_token
    from ._store.backup import restore

    config, database, blobs = _stores(ctx, options)
    missing = asyncio.run(restore(database, blobs, folder, scratch_in=_draft_login().parent))
    secret = admin_token(config, database, "admin")
    Credential("http://127.0.0.1", secret).save(_draft_login())  # The next start knows the address.
    click.echo(
        f"Restored from {folder}. All its tokens and agents are suspended; this is a new admin's:", err=True
    )
    click.echo(secret)
    _exit_for(missing)


def _exit_for(missing: list[str]) -> None:
    for digest in missing:
        click.echo(f"cheetah: blob {digest} was not there to copy", err=True)
    raise SystemExit(bool(missing))


@server.command()
@click.argument("name")
@_store_options
@click.pass_context
def token(ctx: click.Context, /, name: str, **options: Any) -> None:
    """Print a new admin token, made directly in the database. For when every login is lost."""
    from ._access.recovery import admin_token

    config, database, _ = _stores(ctx, options)
    click.echo(admin_token(config, database, name))
