"""``cheetah mcp``. The MCP library is slow to import, so only running the command loads it."""

import asyncio
from pathlib import Path

import click

from cheetah_core import ConfigError
from cheetah_core.cli import load_config
from cheetah_core.protocol import ungrouped
from cheetah_core.support.processes import prepare_process
from cheetah_sdk import AsyncClient


@click.command()
@click.option(
    "--allow", multiple=True, metavar="NAME", help="Offer an action, a glob, plugin:NAME or bridge:NAME."
)
@click.option("--url", envvar="CHEETAH_URL", metavar="URL", help="The server.  [env: CHEETAH_URL]")
@click.option("--token", envvar="CHEETAH_TOKEN", help="The assistant's own token.  [env: CHEETAH_TOKEN]")
@click.option("--root", "roots", multiple=True, metavar="DIR", help="Embedded: allow files under a folder.")
@click.option("--origin", "origins", multiple=True, metavar="URL", help="Embedded: allow a web origin.")
@click.option(
    "--config",
    type=click.Path(path_type=Path),
    help="Embedded: the agent's settings.  [default: agent.toml in CHEETAH_HOME, if there is one]",
)
@click.option(
    "--max-chars", type=click.IntRange(2000), default=20_000, show_default=True, help="Cut longer results."
)
def mcp(
    allow: tuple[str, ...],
    url: str | None,
    token: str | None,
    roots: tuple[str, ...],
    origins: tuple[str, ...],
    config: Path | None,
    max_chars: int,
) -> None:
    """Offer actions as tools to an AI assistant, over MCP on stdio.

    Only what --allow names is offered. With a token it acts on that token's agents, and otherwise on
    an agent embedded here, which denies whatever it is not told to allow. The stored login is never used.

    \b
    Examples:
      cheetah mcp --allow read_file,list_dir --root ~/project
      cheetah mcp --allow plugin:browser-control --allow capture --origin https://example.com
      CHEETAH_URL=https://cheetah.example.com:8470 CHEETAH_TOKEN=... cheetah mcp --allow exec
    """
    patterns = tuple(name.strip() for entry in allow for name in entry.split(","))
    is_embedded = url is None and token is None
    if is_embedded:
        prepare_process()
        client = AsyncClient.embedded(allow=(), config=load_config(config, patterns, roots, origins))
    elif url is None:
        raise ConfigError("a token needs its server's address; set CHEETAH_URL, or give --url")
    elif token is None:
        raise ConfigError(
            f"{url} needs a token, and the stored login is never used here; "
            "make one with `cheetah token create` and set CHEETAH_TOKEN"
        )
    elif roots or origins or config:
        raise ConfigError("--root, --origin and --config are for the embedded agent; others have their own")
    else:
        client = AsyncClient(url, token)

    from ._gateway import Gateway
    from ._server import serve_stdio

    with ungrouped():
        asyncio.run(serve_stdio(Gateway(client, patterns, is_embedded=is_embedded, max_chars=max_chars)))
