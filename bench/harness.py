"""Runs contenders in processes of their own, and reports their median times and peak memory."""

import argparse
import multiprocessing
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from resource import RUSAGE_SELF, getrusage
from typing import TypeVar

import duckdb

T = TypeVar("T")

# Linux counts peak memory in kilobytes, and macOS in bytes.
MEGABYTE = 1 << 20 if sys.platform == "darwin" else 1 << 10


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: int

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.seconds + other.seconds, max(self.megabytes, other.megabytes))

    def __str__(self) -> str:
        return f"{self.seconds:.{2 if self.seconds >= 0.1 else 3}f} s, {self.megabytes:,} MB"


def median(costs: Sequence[Cost]) -> Cost:
    """The median time, and the highest peak."""
    return Cost(statistics.median(cost.seconds for cost in costs), max(cost.megabytes for cost in costs))


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    built = Path(__file__).resolve().parent.parent / "target/release/ruleoff"
    parser.add_argument("--ruleoff", type=lambda path: Path(path).resolve(), default=built, help="the binary")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--scratch", type=Path, help="a folder on a disk, for some gigabytes of files")
    return parser


@dataclass(frozen=True)
class Ruleoff:
    binary: Path
    project: Path

    @staticmethod
    def start(binary: Path, folder: Path, files: dict[str, str]) -> "Ruleoff":
        for name, text in ({"ruleoff.toml": ""} | files).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        return Ruleoff(binary, folder)

    def copy(self, folder: Path) -> "Ruleoff":
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(self.project, folder)
        os.sync()
        return Ruleoff(self.binary, folder)

    def run(self, *words: str | Path) -> Cost:
        """Times one command, from the start of its process to its end."""
        start = time.perf_counter()
        with subprocess.Popen([self.binary, *words], cwd=self.project, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            raise SystemExit(f"ruleoff {words[0]} failed")
        return Cost(time.perf_counter() - start, usage.ru_maxrss // MEGABYTE)


def connect(path: Path | str) -> duckdb.DuckDBPyConnection:
    return duckdb.connect(path).execute("set enable_progress_bar = false")


def _timed(work: Callable[..., T], *args: object) -> tuple[T, Cost]:
    start = time.perf_counter()
    result = work(*args)
    return result, Cost(time.perf_counter() - start, getrusage(RUSAGE_SELF).ru_maxrss // MEGABYTE)


def apart(work: Callable[..., T], *args: object) -> tuple[T, Cost]:
    """Calls `work` in a fresh process. Starting that, and its imports, are not timed.

    All heavy work goes through here, since a process inherits the peak memory of the one that starts it.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_timed, work, *args).result()


def table(rows: Sequence[Sequence[object]]) -> str:
    """As Markdown. The first row is the header."""
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in rows]
    return "\n".join([lines[0], "|" + "---|" * len(rows[0]), *lines[1:]])
