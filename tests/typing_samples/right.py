"""What type checkers must accept. It is never run."""

from typing import Literal, assert_type

import odd_actions
import their_actions

from cheetah_sdk import AsyncClient, Client, Record, SendOptions, Tab
from cheetah_sdk.actions import ExecResult


def ours(client: Client) -> None:
    web = client.on("web-1")
    done = web.using(SendOptions(timeout_ms=1000)).exec(argv=["uptime"], terminal={"rows": 50})
    assert_type(done, ExecResult)
    assert_type(done.stdout, str)
    assert_type(done.exit_code, int | None)
    assert_type(done.record, Record)
    if done.stdout_blob:
        assert_type(done.stdout_blob.size, int)
    assert_type(web.list_dir("/srv").entries[0].type, Literal["file", "directory", "symlink", "other"])
    print(web.call("greet", {"name": "world"}).greeting)

    with client.on("shop").tab("https://shop.example") as tab:
        assert_type(tab, Tab)
        tab.click('role=button[name="Add"]')
        print(tab.get_text("#total").text, tab.parse("product.yaml")["price"])
        assert_type(tab.screenshot("page.png"), bytes)

    for event in client.events(types=["agent.*"]):
        assert_type(event.cursor, str)


async def ours_awaited(client: AsyncClient) -> None:
    assert_type((await client.on("web-1").read_file("a")).content, str)
    async with client.on("shop").tab("https://shop.example") as tab:
        await tab.type("#quantity", "2")
        assert_type(await tab.screenshot(), bytes)


def theirs(client: Client) -> None:
    web = client.on("web-1", their_actions.Actions)
    assert_type(web.disk_usage(path="/srv").low, bool)
    assert_type(web.list_processes(sort="cpu").processes[0].argv, list[str] | None)
    assert_type(web.exec(command="true").stdout, str)

    odd = client.on("odd", odd_actions.Actions)
    assert_type(odd.list(str=["a"], from_=[]).list, list[str] | None)
    assert_type(odd.a_b().from_, list[str] | None)


async def theirs_awaited(client: AsyncClient) -> None:
    assert_type((await client.on("web-1", their_actions.AsyncActions).memory_usage()).total_bytes, int)
