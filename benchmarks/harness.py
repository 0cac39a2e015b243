"""Timing one job in several libraries, each in a process of its own, taking turns in short bursts.

Whole runs in turn are too noisy to compare, and in one process the libraries' spinning threads collide.
"""

import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

BURST, PAUSE = 0.08, 0.06  # seconds; the pause lets the last library's threads go to sleep
_job = None


def new_process():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def prepare(row, library):
    global _job
    _job = None
    _job = row.build(library)
    if _job is not None:
        _job()
        burst()
    return _job is not None


def burst():
    """The mean time of a call, once the threads are awake."""
    start = time.perf_counter()
    _job()
    while time.perf_counter() - start < BURST / 4:
        _job()
    start, calls = time.perf_counter(), 0
    while calls < 2 or time.perf_counter() - start < BURST:
        _job()
        calls += 1
    return (time.perf_counter() - start) / calls


class Arena:
    def __init__(self, libraries, rounds):
        self.processes, self.rounds = {library: new_process() for library in libraries}, rounds

    def close(self):
        for process in self.processes.values():
            process.shutdown()

    def times(self, row):
        """For each library that can do the job, its seconds in each round."""
        able = {name: p for name, p in self.processes.items() if p.submit(prepare, row, name).result()}
        times = {name: [] for name in able}
        for _ in range(self.rounds):
            for name, process in able.items():
                time.sleep(PAUSE)
                times[name].append(process.submit(burst).result())
        return times


def ratio(theirs, ours):
    """The quartiles of their time over ours, round by round."""
    return statistics.quantiles([a / b for a, b in zip(theirs, ours)], method="inclusive")


def memory_status(field):
    lines = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(lines[field].split()[0]) / 1024


def growth(row, library):
    job = row.build(library)
    before = memory_status("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    for _ in range(4):
        job()
    return memory_status("VmHWM") - before


def peak_memory(row, library):
    """MiB above a fresh process that has imported the library and built the model. Linux only."""
    with new_process() as process:
        return process.submit(growth, row, library).result()
