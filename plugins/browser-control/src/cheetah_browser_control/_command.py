"""``cheetah browser``: sets up the extension and cooperative pages."""

from pathlib import Path

import click

from cheetah_core import ConfigError
from cheetah_core.cli import echo_json

from ._support.home import page_secret, secret_path, shared_folder, socket_path
from .page import site_script

_data_dirs = click.option(
    "--user-data-dir",
    "data_dirs",
    multiple=True,
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="A browser's data folder.  [default: those of Chrome and Chromium that exist]",
)
_MISSING = "the extension is not installed; install cheetah-extension the way that you installed Cheetah"


@click.group()
def browser() -> None:
    """Pair your own Chrome, or set up cooperative pages."""


@browser.command()
@_data_dirs
@click.option("--json", "as_json", is_flag=True, help="Print what was written, as JSON.")
def pair(data_dirs: tuple[Path, ...], as_json: bool) -> None:
    """Let the Cheetah extension in your Chrome reach an agent on this machine.

    Run it again after upgrading or moving Cheetah.

    \b
    Examples:
      cheetah browser pair
      cheetah browser pair --user-data-dir ~/.config/BraveSoftware/Brave-Browser
    """
    try:
        import cheetah_extension
    except ImportError:
        raise ConfigError(_MISSING) from None
    pairing = cheetah_extension.pair(shared_folder(), socket_path(), data_dirs)
    if as_json:
        hosts = list(map(str, pairing.manifests))
        echo_json({"extension": str(pairing.extension), "extension_id": pairing.extension_id, "hosts": hosts})
        return
    for manifest in pairing.manifests:
        click.echo(f"Registered {manifest}")
    click.echo(f"""
1. Open chrome://extensions, turn on Developer mode, choose "Load unpacked" and pick

     {pairing.extension}

   Pin it to the toolbar. If it is loaded already, press its reload button.

2. Put this in {shared_folder().with_name("agent.toml")}, with the sites that the agent may use:

     [policy]
     allow = ["plugin:browser-control", "capture"]
     origins = ["https://example.com"]

     [plugins.browser-control]
     driver = "extension"

3. Start `cheetah up` or `cheetah agent`. The extension's badge turns green.""")


@browser.command()
@_data_dirs
def unpair(data_dirs: tuple[Path, ...]) -> None:
    """Undo `pair`. Remove the extension itself at chrome://extensions."""
    try:
        import cheetah_extension
    except ImportError:
        raise ConfigError(_MISSING) from None
    removed = cheetah_extension.unpair(data_dirs)
    click.echo("\n".join(f"Removed {manifest}" for manifest in removed) or "No browser was paired.")


@browser.command()
@click.option("--new", is_flag=True, help="Replace it. Tokens made with the old one stop working at once.")
def secret(new: bool) -> None:
    """Print the secret with which a site's backend makes tokens for its pages."""
    click.echo(page_secret(secret_path(), renew=new))


@browser.command()
def script() -> None:
    """Print the script of cooperative pages, for a site that serves its own copy."""
    click.echo(site_script().encode(), nl=False)
