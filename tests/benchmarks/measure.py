"""Clocks and memory gauges.

A trial is an async function that does the work once, checks the result off the clock, and returns its figure.
"""

import asyncio
import hashlib
import os
import time
from contextlib import suppress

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
