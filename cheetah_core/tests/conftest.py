from types import SimpleNamespace

import pytest

from cheetah_core import ActionError, hookimpl


class Boxes:
    """Targets of the kind ``box_id``. Boxes 1 to 3 exist, and a handle is the box's name."""

    kind = "box_id"

    async def default(self):
        return 1

    async def resolve(self, target_id):
        if target_id not in (1, 2, 3):
            raise ActionError("target_not_found", "no such box")
        return f"box {target_id}"

    def state(self):
        return [{"id": number} for number in (1, 2, 3)]


@pytest.fixture
def boxes():
    """A plugin that provides boxes, and keeps its ``host``."""
    plugin = SimpleNamespace(name="boxes")

    @hookimpl
    def register(host):
        plugin.host = host
        return [Boxes()]

    plugin.cheetah_register_targets = register
    return plugin
