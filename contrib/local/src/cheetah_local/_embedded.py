"""Embedded runs: a private server and agent that last as long as one command or one ``with`` block.

All runs share one history. Each has its own identity and journal, in a folder that it keeps
locked. A folder found unlocked belongs to a run that died, and the next run hands in what it left.
"""

import getpass
import logging
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from cheetah_core import Agent, AgentConfig, CheetahError, ConfigError, Credential
from cheetah_core.support import check_settings, home, open_lock, private_dir
from cheetah_server import ServerConfig

from ._threads import ServerThread, agent_in_thread, server_in_thread

AGENT_NAME = "local"
_RUN_PROGRAMS = {"console-exec": "cheetah_console_exec", "native-bridge": "cheetah_native_bridge"}

log = logging.getLogger("cheetah.local")


@contextmanager
def open_embedded(
    *,
    allow: Iterable[str] | None = None,
    roots: Iterable[Path | str] | None = None,
    origins: Iterable[str] | None = None,
    plugins: Iterable[Any] = (),
    enable: Iterable[str] | None = None,
    workdir: Path | str | None = None,
    config: AgentConfig | Path | str | None = None,
) -> Iterator[Credential]:
    """Run a server on loopback with one agent, ``local``, and yield an admin's credential for it.

    It acts for whoever runs it, so everything is allowed unless ``allow``, here or in ``config``, says
    what is. ``roots`` and ``origins`` narrow an unrestricted agent, and a restricted one has none without them.
    The ``deny`` list of the agent.toml in ``CHEETAH_HOME`` holds whatever is given here.
    """
    for name, given in {"allow": allow, "roots": roots, "origins": origins}.items():
        if isinstance(given, str | Path):  # Taken letter by letter, a path would open "/".
            raise ConfigError(f"{name} takes a list, such as {name}=[{os.fspath(given)!r}]")
    settings = _settings(config, enable, workdir)
    if allow is None and "allow" not in settings.policy.model_fields_set:
        policy = settings.policy
        allow = ["*"]
        roots = ["/"] if roots is None and not (policy.roots or policy.read_only_roots) else roots
        origins = ["any"] if origins is None and not policy.origins else origins
    settings = settings.allowing(allow=allow or (), roots=roots or (), origins=origins or ())
    deny = [*settings.policy.deny, *_owners_deny(), "restart_agent"]  # Nothing would start it again.
    policy = settings.policy.model_copy(update={"deny": deny})
    settings = settings.model_copy(update={"policy": policy, "servers": [], "plugins": _tables(settings)})

    state = private_dir(home() / "embedded")
    with ExitStack() as stack:
        stack.enter_context(_logging_to(_log_path()))
        with open_lock(state / "runs.lock", wait=True):
            abandoned = [run for run in private_dir(state / "runs").iterdir() if _claim(run, stack)]
            run = private_dir(state / "runs" / os.urandom(8).hex())
            _claim(run, stack)
        running = stack.enter_context(
            server_in_thread(ServerConfig(listen="127.0.0.1:0"), state, realm=run.name)
        )
        for other in abandoned:
            _wind_up(running, other)
        stack.callback(_wind_up, running, run)
        running.run(running.server.enroll(AGENT_NAME)).save(run / "credential.json")
        admin = running.run(running.server.create_admin(_user_name()))
        admin.save(run / "admin.json")
        agent = Agent(settings, plugins=plugins, state_dir=run, lasting_dir=state)
        stack.enter_context(agent_in_thread(agent, _log_path()))
        yield admin


def _settings(
    config: AgentConfig | Path | str | None, enable: Iterable[str] | None, workdir: Path | str | None
) -> AgentConfig:
    settings = AgentConfig.load(config) if isinstance(config, Path | str) else config or AgentConfig()
    given = {key: value for key, value in {"enable": enable, "workdir": workdir}.items() if value is not None}
    checked = check_settings(AgentConfig, given, "embedded run")
    return settings.model_copy(update={key: getattr(checked, key) for key in given})


def _owners_deny() -> list[str]:
    path = home() / "agent.toml"
    return AgentConfig.load(path).policy.deny if path.exists() else []


def _tables(settings: AgentConfig) -> dict[str, dict[str, Any]]:
    """The environment is the caller's own, so by default programs get all of it."""
    return settings.plugins | {
        name: {"inherit_env": ["*"], **settings.plugins.get(name, {})}
        for name, module in _RUN_PROGRAMS.items()
        if find_spec(module)
    }


def _log_path() -> Path:
    return home() / "embedded" / "agent.log"


def _claim(run: Path, stack: ExitStack) -> bool:
    try:
        stack.enter_context(open_lock(run / "run.lock"))
    except OSError:
        return False
    return True


def _wind_up(running: ServerThread, run: Path) -> None:
    """Get a run's last results into history, and then remove every trace of its identity."""
    try:
        stored = Credential.load(run / "credential.json")
        credential = stored and running.run(running.server.recognize(stored))
        if credential and running.run(running.server.has_unfinished(credential)):
            # It allows nothing. It only ends what was left running, and reports what its journal holds.
            with agent_in_thread(
                Agent(AgentConfig(workdir=run), state_dir=run, credential=credential), _log_path()
            ):
                pass
            if running.run(running.server.has_unfinished(credential)):
                return
        for each in (stored, Credential.load(run / "admin.json")):
            if each:
                running.run(running.server.forget(each))
    except CheetahError as error:
        log.error("cannot wind up the embedded run in %s: %s", run, error)
    else:
        shutil.rmtree(run, ignore_errors=True)


@contextmanager
def _logging_to(path: Path) -> Iterator[None]:
    """Warnings and tracebacks go to a file, and not among the program's own output."""
    handler = logging.FileHandler(path, delay=True)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    loggers = [logging.getLogger(name) for name in ("cheetah", "uvicorn")]
    with closing(handler), ExitStack() as stack:
        for logger in loggers:
            logger.addHandler(handler)
            stack.callback(logger.removeHandler, handler)
        yield


def _user_name() -> str:
    with suppress(KeyError, OSError):
        return re.sub(r"[^A-Za-z0-9._@-]", "-", getpass.getuser()).lstrip("._@-")[:128] or "user"
    return "user"
