import itertools

import pytest

_groups = itertools.count()


@pytest.fixture
def fleet(api):
    def start(count, **job):
        group = f"g{next(_groups)}"
        agents = [api.agent(group=group) for _ in range(count)]
        return agents, lambda by=api, status=202, **more: by(
            "POST",
            "/v1/jobs",
            {"on": f"group={group}", "steps": [{"action": "change"}], **job, **more},
            status=status,
        )

    return start
