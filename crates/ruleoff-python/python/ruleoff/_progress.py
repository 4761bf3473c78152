"""A line that shows how long work gets on, in a terminal or a notebook."""

import sys

_PATIENCE = 3
_WIDTH = 30


class Progress:
    """The engine calls it ten times a second."""

    def __init__(self) -> None:
        self._calls, self._length = 0, 0

    def __call__(self, task: str, done: int, total: int) -> None:
        self._calls += 1
        is_watched = "ipykernel" in sys.modules or sys.stderr is not None and sys.stderr.isatty()
        if total and self._calls >= _PATIENCE and is_watched:
            share = min(done / total, 1)
            self._write(f"{task} {'#' * int(share * _WIDTH):.<{_WIDTH}} {share:.0%}")

    def clear(self) -> None:
        if self._length:
            self._write("")

    def _write(self, line: str) -> None:
        print(f"\r{line:<{self._length}}", end="" if line else "\r", file=sys.stderr, flush=True)
        self._length = len(line)
