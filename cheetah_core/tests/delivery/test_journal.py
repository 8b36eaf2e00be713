import subprocess
import sys

from support.mounts import on_small_disk

FULL_DISK = """
import contextlib, pathlib, sys, trio
from cheetah_core._delivery.journal import Journal

async def main(folder):
    journal = Journal(folder / "journal.db")
    await journal.finish("earlier", "exec", bytes(100_000))
    journal.acknowledge("earlier")
    await journal.scrub()
    await journal.start("running", "exec")
    with contextlib.suppress(OSError):
        (folder / "ballast").write_bytes(bytes(9_000_000))
    await journal.finish("running", "exec", b"done")
    print(journal.entries()[-1][2])

trio.run(main, pathlib.Path(sys.argv[1]))
"""


def test_on_a_full_disk_an_outcome_goes_into_the_room_that_its_start_took(tmp_path):
    line = [*on_small_disk(tmp_path, 8), sys.executable, "-c", FULL_DISK, tmp_path]
    assert subprocess.run(line, capture_output=True, text=True).stdout == "finished\n"
