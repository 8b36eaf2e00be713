"""The blocking client has all that the async one has."""

import inspect

import pytest

import cheetah_sdk as sdk
from cheetah_sdk import typed

TWINS = {
    name: (getattr(sdk, name), getattr(sdk, f"Async{name}"))
    for name in sdk.__all__
    if f"Async{name}" in sdk.__all__
}
TWINS["History"] = type(sdk.Client().history), type(sdk.AsyncClient().history)
TWINS["TabBase"] = typed.TabBase, typed.AsyncTabBase


def methods(cls):
    found = {name: getattr(cls, name) for name in dir(cls) if not name.startswith("_")}
    return {
        name: [(each.name, each.kind, each.default) for each in inspect.signature(method).parameters.values()]
        for name, method in found.items()
        if callable(method) and name != "close"  # The async client has only `async with`.
    }


@pytest.mark.parametrize("name", TWINS)
def test_both_have_the_same_methods_and_parameters(name):
    blocking, asynchronous = TWINS[name]
    assert methods(blocking) == methods(asynchronous) != {}


def test_a_blob_can_be_streamed_without_await(client, remote):
    (remote / "file").write_bytes(content := bytes(range(256)) * 10_000)
    sent, pieces = client.on("web-1").send_file(str(remote / "file")), []
    client.history.stream_blob(sent.record.id, sent.sha256, pieces.append)
    assert b"".join(pieces) == content and len(pieces) > 1
