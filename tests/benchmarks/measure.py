"""Clocks and memory gauges.

A trial is an async function that does the work once, checks the result off the clock, and returns its figure.
"""

import asyncio
import hashlib
import os
import random
import re
import time
from contextlib import suppress
from pathlib import Path

import psutil

MIB = 2**20


async def timed(awaitable):
    """The seconds that it took, and its result."""
    started = time.perf_counter()
    result = await awaitable
    return time.perf_counter() - started, result


async def interleave(*trials, rounds, each=1, warm_up=1):
    """Each trial's samples, or None for a trial that is None.

    They take turns of ``each`` calls, and the order is reversed every round, so drift falls on all alike.
    """
    samples = [trial and [] for trial in trials]
    turns = [(trial, kept) for trial, kept in zip(trials, samples, strict=True) if trial]
    for trial, _ in turns:
        for _ in range(warm_up):
            await trial()
    for _ in range(rounds):
        for trial, kept in turns:
            kept += [await trial() for _ in range(each)]
        turns.reverse()
    return samples


async def rate(trial, in_flight, seconds):
    """Completions a second. None starts after ``seconds``, and the clock runs until the last has ended."""
    deadline = time.perf_counter() + seconds

    async def lane():
        count = 0
        while time.perf_counter() < deadline:
            await trial()
            count += 1
        return count

    elapsed, counts = await timed(asyncio.gather(*(lane() for _ in range(in_flight))))
    return sum(counts) / elapsed


def tree_memory(pid):
    """The PSS and the RSS of a process with all its descendants."""
    parent, pss, rss = psutil.Process(pid), 0, 0
    for process in (parent, *parent.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            memory = process.memory_full_info()
            pss, rss = pss + memory.pss, rss + memory.rss
    return pss, rss


def resident(pid):
    return psutil.Process(pid).memory_info().rss


def reset_peak(pid):
    """Returns the RSS, from which the peak starts again."""
    Path(f"/proc/{pid}/clear_refs").write_text("5")
    return resident(pid)


def peak(pid):
    """The kernel's record of the highest RSS, or 0 for a process that has ended."""
    with suppress(FileNotFoundError, ProcessLookupError):
        if found := re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text()):
            return int(found[1]) * 1024
    return 0


def write_random(path, mebibytes):
    """Returns the SHA-256. The file is synced, so that writing it back does not slow what is timed next."""
    digest = hashlib.sha256()
    with path.open("wb", buffering=0) as file:
        for _ in range(mebibytes * 16):
            digest.update(block := os.urandom(MIB // 16))
            file.write(block)
        os.fsync(file.fileno())
    return digest.hexdigest()


def sha256(path):
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_tree(top, files):
    """Files of 100 to 8,000 random bytes, 50 to a folder. Returns the `tree_sha256`."""
    chance = random.Random(0)
    for number in range(files):
        folder = top / f"{number // 2500}/{number // 50}"
        if number % 50 == 0:
            folder.mkdir(parents=True)
        (folder / f"{number}.dat").write_bytes(chance.randbytes(chance.randint(100, 8000)))
    return tree_sha256(top)


def tree_sha256(top):
    """Of the names and contents of all its files."""
    digest = hashlib.sha256()
    for path in sorted(path for path in top.rglob("*") if path.is_file()):
        digest.update(f"{path.relative_to(top)} {sha256(path)}\n".encode())
    return digest.hexdigest()
