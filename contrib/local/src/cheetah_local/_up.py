"""``cheetah up``."""

import logging
from contextlib import ExitStack
from functools import partial
from typing import Any

import click
import trio

from cheetah_core import Agent, Credential
from cheetah_core.cli import check_agent, host_name, load_config, policy_options, run_until_signalled
from cheetah_core.support import home, log_to_stderr, login_path, open_lock
from cheetah_core.support.processes import prepare_process
from cheetah_server import load_server_config

from ._threads import server_in_thread

log = logging.getLogger("cheetah.local")


@click.command()
@policy_options
@click.option("--listen", metavar="HOST:PORT", help="The server's address.  [default: 127.0.0.1:8470]")
@click.option("--name", help="The agent's name, the first time.  [default: the host's]")
@click.option("--check", is_flag=True, help="Load the settings and plugins, report and exit.")
def up(listen: str | None, name: str | None, check: bool, **policy: Any) -> None:
    """Run a server and an agent for this machine, and be logged in while they run.

    The agent allows nothing until told to. The server is the one that `cheetah server` runs, so other
    machines can join it and its history lasts.

    \b
    Example:
      cheetah up --allow exec --allow plugin:console-fs --root ~/project
      cheetah exec --on "$(hostname)" -- uptime
    """
    prepare_process()
    config, server_config = load_config(**policy), load_server_config(listen=listen)
    state = home() / "up"
    if check:
        trio.run(partial(check_agent, config, state, dials=False))  # Its server would be its own.
        return
    log_to_stderr()
    with ExitStack() as stack:
        running = stack.enter_context(server_in_thread(server_config, home() / "server"))
        server = running.server
        stored = Credential.load(state / "credential.json")
        credential = stored and running.run(server.recognize(stored))
        if credential is None:
            credential = running.run(server.enroll(name or config.name or host_name()))
            credential.save(state / "credential.json")

        path = login_path(temporary=True)
        if left_over := Credential.load(path):
            running.run(server.forget(left_over))
        login = running.run(server.create_admin("admin"))
        stack.callback(lambda: running.run(server.forget(login)))
        login.save(path)
        stack.callback(path.unlink, missing_ok=True)
        stack.enter_context(open_lock(path, wait=True))

        log.info("listening on %s; the cheetah command on this machine is logged in to it", server.public_url)
        trio.run(run_until_signalled, Agent(config, state_dir=state, credential=credential))
