"""What the runs share."""

import tempfile

from support.deployment import Deployment


def open_deployment(stack):
    return stack.enter_context(Deployment(stack.enter_context(tempfile.TemporaryDirectory())))


def start_nodes(deployment, database):
    """One on SQLite, or two on a PostgreSQL ``database``."""
    shared = ("--database", database, "--blobs", deployment.folder / "blobs") if database else ()
    return [deployment.start_server(*shared) for _ in range(2 if database else 1)]


def tracebacks(deployment):
    services = (*deployment.servers, *deployment.agents.values())
    return [
        "".join(each.log[at : at + 40])
        for each in services
        for at, line in enumerate(each.log)
        if "Traceback" in line
    ]
