"""Type checkers must reject each marked line, and no other."""

import their_actions

from cheetah_sdk import AsyncClient, Client


async def slips(client: Client, other: AsyncClient) -> None:
    web = client.on("web-1")
    done = web.exec(argv=["uptime"])
    print(done.stdot)  # wrong name
    print(done.stdout + 1)  # wrong type
    print(done.stdout_blob.size)  # wrong unless it is there
    print(web.list_dir("/srv").entries[0].sise)  # wrong inside
    print((await other.on("web-1").ping()).time)  # wrong name

    theirs = client.on("web-1", their_actions.Actions)
    print(theirs.disk_usage().free)  # wrong name
    print(theirs.list_processes().processes[0].id)  # wrong inside
