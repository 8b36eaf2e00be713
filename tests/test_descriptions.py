"""Every action of ours declares its result, and explains each param and each field of that. So does the API."""

from pathlib import Path

import pytest
import reference_api
import trio

from cheetah_core.testing import open_harness

PLUGINS = sorted(path.name for path in (Path(__file__).parent.parent / "plugins").iterdir())


@pytest.fixture(scope="module")
def descriptors():
    async def advertised():
        async with open_harness(plugins=[*PLUGINS, "example-plugin"]) as harness:
            return harness.descriptors.values()

    found = [each for first in trio.run(advertised) for each in (first, *first.get("by_target", {}).values())]
    assert len(found) > 40
    return found


def unexplained(schema):
    for shape in (schema, *schema.get("$defs", {}).values()):
        for name, field in shape.get("properties", {}).items():
            if not field.get("description", "").strip():
                yield f"{shape['title']}.{name}"


def test_every_action_declares_its_result(descriptors):
    assert [each["name"] for each in descriptors if "result_schema" not in each] == []


@pytest.mark.parametrize("part", ["schema", "result_schema"])
def test_every_field_has_a_description(descriptors, part):
    assert {name for each in descriptors for name in unexplained(each.get(part) or {})} == set()


def test_every_public_name_and_member_has_a_description():
    entries = [entry for found in reference_api.entries().values() for entry in found]
    members = {f"{entry.name}.{each.name}": each.text for entry in entries for each in entry.members}
    assert {"AsyncClient.on", "SendOptions.target", "ActionContext.files", "Record.payload"} <= members.keys()
    texts = {entry.name: entry.text for entry in entries} | members
    assert [name for name, text in texts.items() if not text] == []
