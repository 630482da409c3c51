"""Clocks, and the lines of a Markdown table."""

import json
import os
import subprocess
import time
from collections.abc import Callable
from typing import Any, NamedTuple


class Process(NamedTuple):
    printed: Any
    wall_s: float
    peak_mib: float


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def process(*command: object) -> Process:
    """Runs a program that prints JSON."""
    start = time.perf_counter()
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE) as child:
        printed = child.stdout.read() if child.stdout else b""
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"failed: {command}")
    return Process(json.loads(printed), time.perf_counter() - start, usage.ru_maxrss / 1024)


def require_close(title: str, ours: float, theirs: float, tolerance: float) -> None:
    if not abs(ours / theirs - 1) <= tolerance:
        raise SystemExit(f"{title}: {ours} differs from the peer's {theirs}")


def milliseconds(value: float) -> str:
    return f"{value * 1e3:,.0f}" if value >= 0.1 else f"{value * 1e3:.3g}"


def line(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def heading(*cells: str) -> None:
    print()
    line(*cells)
    line(*["---"] * len(cells))


def compared(title: str, peer: str, theirs: float, ours: float) -> None:
    line(title, peer, milliseconds(theirs), milliseconds(ours), f"{theirs / ours:.1f}")
