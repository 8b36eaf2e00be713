import click

from . import __version__


@click.command()
def acme():
    """Print Acme's version."""
    click.echo(f"Acme {__version__}")
