import resource
from contextlib import contextmanager

import pytest

from cheetah_core.testing import open_harness


@pytest.fixture
def root(tmp_path):
    (tmp_path / "R").mkdir()
    return tmp_path / "R"


@pytest.fixture
async def harness(root):
    async with open_harness(plugins=["console-fs"], roots=[root], workdir=root) as harness:
        yield harness


@pytest.fixture
def disk_full_at():
    """The kernel refuses to grow any file past a size, as it does on a full disk."""

    @contextmanager
    def disk_full_at(size):
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)

    return disk_full_at
