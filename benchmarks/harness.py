"""Timing one job in several libraries, each in a process of its own, taking turns in short bursts.

Whole runs in turn are too noisy to compare, and in one process the libraries' spinning threads collide.
"""

import cProfile
import ctypes
import gc
import multiprocessing
import pstats
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path

OURS = "autograd_lite"
BURST, PAUSE = 0.08, 0.04  # seconds; the pause lets the last library's threads go to sleep
_job = None


def hide(packages):
    """Make importing these fail, as if they were not installed."""
    sys.modules.update(dict.fromkeys(packages))


def prepare(row, library):
    global _job
    _job = None
    _job = row.build(library)
    if _job is not None:
        _job()
        _job()
    return _job is not None


def repeat(seconds):
    """Run the job for so long, and give the number of calls."""
    start, calls = time.perf_counter(), 0
    while not calls or time.perf_counter() - start < seconds:
        _job()
        calls += 1
    return calls


def burst():
    """The mean time of a call, once the threads are awake."""
    repeat(BURST / 4)
    start = time.perf_counter()
    calls = repeat(BURST)
    return (time.perf_counter() - start) / calls


class Arena(ExitStack):
    def __init__(self, rounds, hidden):
        super().__init__()
        self.rounds, self.hidden, self.processes = rounds, hidden, {}

    def start(self, library, function, *args):
        if library not in self.processes:
            process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), hide, [self.hidden])
            self.processes[library] = self.enter_context(process)
        return self.processes[library].submit(function, *args)

    def call(self, library, function, *args):
        return self.start(library, function, *args).result()

    def times(self, row, libraries):
        """For each library that can do the job, its seconds in each round."""
        able = {library: self.start(library, prepare, row, library) for library in libraries}
        times = {library: [] for library in libraries if able[library].result()}
        for _ in range(self.rounds):
            for library in times:
                time.sleep(PAUSE)
                times[library].append(self.call(library, burst))
        return times


def profile(row, lines=22):
    """The functions that take most of our time, not counting what they call."""
    prepare(row, OURS)
    plain = min(burst() for _ in range(3))
    with cProfile.Profile() as profiler:
        calls = repeat(0.4)
    entries = sorted(pstats.Stats(profiler).stats.items(), key=lambda entry: -entry[1][2])
    profiled = sum(entry[2] for _, entry in entries) / calls
    report = [f"{row}: {plain * 1e3:.3f} ms, or {profiled * 1e3:.3f} under the profiler", "      ms   calls"]
    for (path, _, name), (_, count, seconds, *_) in entries[:lines]:
        place = "/".join(Path(path).parts[-2:])
        report.append(f"{seconds / calls * 1e3:8.3f} {count / calls:7.0f}  {name}  {place}")
    return "\n".join(report) + "\n"


def memory_status(field):
    lines = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(lines[field].split()[0]) / 1024


def peak_memory(row, library):
    """The MiB that four steps add to a process which has built the model and loaded the library's code."""
    global _job
    prepare(row, library)
    _job = row.build(library)
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # memory that the allocator kept would hide the growth
    before = memory_status("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    for _ in range(4):
        _job()
    return memory_status("VmHWM") - before
