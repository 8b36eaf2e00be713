"""Type checkers must reject each marked line, and no other."""

import their_actions

from cheetah_sdk import AsyncClient, Client


async def slips(client: Client, other: AsyncClient) -> None:
    web = client.on("web-1")
    web.exec(argvs=["uptime"])  # wrong name
    web.exec(argv="uptime")  # wrong type
    web.exec(command="top", terminal={"row": 50})  # wrong inside
    web.read_file()  # wrong without a path
    web.exce(argv=["uptime"])  # wrong action
    await other.on("web-1").read_file("a", encoding="latin-1")  # wrong choice
    with web.tab() as tab:
        tab.click(selecter="a")  # wrong name
        tab.exec(command="true")  # wrong on a tab

    theirs = client.on("web-1", their_actions.Actions)
    theirs.disk_usage(folder="/srv")  # wrong name
    theirs.list_processes(limit="5")  # wrong type
