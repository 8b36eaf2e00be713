"""Many real agents, each with its own credential, journal and connection, sharing one process."""

import threading
from concurrent.futures import Future
from contextlib import contextmanager

import trio

from cheetah_core import Agent, AgentConfig, Credential

from .deployment import PATIENCE_S
from .scripted import Api


def enroll_many(deployment, names, **labels):
    join = deployment.request("POST", "/v1/join-strings", {"uses": len(names), "labels": labels})["join"]
    invitation = Credential.from_join_string(join)
    api = Api(invitation.url, invitation.token)
    with api.stack:
        return {
            name: Credential(api.url, api("POST", "/v1/enroll", {"name": name})["token"]) for name in names
        }


@contextmanager
def agents_in_this_process(deployment, count, *, enable=(), allow=(), **labels):
    """They are named ``agent-00`` onwards, and each works in a folder of its name under the deployment's root."""
    credentials = enroll_many(deployment, [f"agent-{number:02}" for number in range(count)], **labels)
    ready = Future()

    async def serve():
        async with trio.open_nursery() as nursery:
            for name, credential in credentials.items():
                (deployment.root / name).mkdir()
                config = AgentConfig(enable=enable, workdir=deployment.root / name, policy={"allow": allow})
                await nursery.start(
                    Agent(config, state_dir=deployment.folder / name, credential=credential).run
                )
            ready.set_result((trio.lowlevel.current_trio_token(), nursery.cancel_scope))

    thread = threading.Thread(target=trio.run, args=(serve,), daemon=True)
    thread.start()
    token, scope = ready.result(PATIENCE_S)
    try:
        yield list(credentials)
    finally:
        token.run_sync_soon(scope.cancel)
        thread.join()
