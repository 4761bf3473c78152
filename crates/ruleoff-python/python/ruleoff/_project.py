"""A project, with a method for each command. Each hands its keywords to the command of the same name, as flags."""

from __future__ import annotations

import datetime
import json
import os
import pathlib
import sys
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Iterable, Protocol, Union, overload

from . import _engine, _words
from ._errors import IncompleteError, StaleWarning, UsageError
from ._progress import Progress
from ._report import Report
from ._rows import Rows


class Frame(Protocol):
    """A table of pandas, Polars, PyArrow, DuckDB, or any other library that gives Arrow streams."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Path = Union[str, "os.PathLike[str]"]
Day = Union[str, datetime.date]
Known = Union[int, str, datetime.date]
Names = Union[str, Iterable[str]]


def open(folder: Path = ".", *, author: str | None = None) -> Project:
    """Opens a project. `author` signs its commits, in place of RULEOFF_AUTHOR or the machine's user."""
    return Project(folder, author)


def init(folder: Path = ".", *, author: str | None = None) -> Project:
    """Starts a project, with the models position_details, by_sector and fund_summary."""
    return Project(folder, author, is_new=True)


class Project:
    """An open project. Threads may share it.

    Each method is the command of that name, and each keyword one of its flags: `ruleoff COMMAND --help` explains them.
    """

    def __init__(self, folder: Path = ".", author: str | None = None, *, is_new: bool = False) -> None:
        self._handle, self._author = _engine.Handle(folder, author, is_new, _words.PROGRAM), author

    @property
    def folder(self) -> pathlib.Path:
        """Where it is."""
        return self._handle.folder

    def __repr__(self) -> str:
        return f"ruleoff.open({str(self.folder)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Project, (self.folder, self._author)

    def _call(self, command: str, keywords: dict[str, Any], *positional: str) -> tuple[Report, _engine.Table | None]:
        """`keywords` are a method's own locals. Those that `positional` names are no flags."""
        keywords = {name: value for name, value in keywords.items() if name != "self"}
        frames, password = keywords.pop("frames", []), keywords.pop("password", "")
        values = [keywords.pop(name) for name in positional]
        values = [item for value in values for item in (value if isinstance(value, tuple) else [value])]
        operands = [_words.word(value) for value in values if value is not None]
        progress = Progress()
        try:
            said = self._handle.run(
                [*command.split(), *_words.flags(keywords), "--", *operands], frames, password, progress
            )
        finally:
            progress.clear()
        data, lines, messages, table, is_incomplete = said
        for message in messages:
            if message.startswith("warning: "):
                warnings.warn(message.partition(" ")[2], StaleWarning, stacklevel=4)
        report = Report(json.loads(data or "null"), lines + messages)
        if is_incomplete:
            raise IncompleteError("\n".join(messages or lines).replace("error: ", "", 1), report)
        return report, table

    def _report(self, command: str, keywords: dict[str, Any], *positional: str) -> Report:
        return self._call(command, keywords, *positional)[0]

    def _rows(self, command: str, keywords: dict[str, Any], *positional: str) -> Rows | None:
        table = self._call(command, keywords, *positional)[1]
        return None if table is None else Rows(table)

    def load(
        self,
        *data: Path | Frame | Sequence[Path | Frame] | Mapping[str, Frame],
        table: str | None = None,
        feed: str | None = None,
        mode: str | None = None,
        query: str | None = None,
        set: Mapping[str, object] | None = None,
        parts: bool = False,
        all_errors: bool = False,
        tsr: Path | None = None,
        dry_run: bool = False,
        force: bool = False,
        reason: str | None = None,
        date_format: str | None = None,
        decimal: str | None = None,
        delimiter: str | None = None,
        encoding: str | None = None,
        copybook: Path | None = None,
        sheet: str | None = None,
        section: int | None = None,
    ) -> Report:
        """Loads paths and data frames, as one commit. If rows are rejected, it raises `IncompleteError`.

        A frame needs a `table` or a `feed`. Or give frames by their tables: `load({"positions": a, "prices": b})`.
        """
        keywords = dict(locals())
        keywords["data"], keywords["frames"] = _parted(data, is_routed=bool(table or feed))
        return self._report("load", keywords, "data")

    @overload
    def sql(self, query: str, parameters: Sequence[object] = (), *, as_known: Known | None = None) -> Rows: ...
    @overload
    def sql(
        self,
        query: str,
        parameters: Sequence[object] = (),
        *,
        as_known: Known | None = None,
        output: Path,
        format: str | None = None,
        verbatim: bool = False,
    ) -> None: ...
    def sql(
        self,
        query: str,
        parameters: Sequence[object] = (),
        *,
        as_known: Known | None = None,
        output: Path | None = None,
        format: str | None = None,
        verbatim: bool = False,
    ) -> Rows | None:
        """Runs a query, with `parameters` for $1, $2 and so on. With `output`, the rows go to that file."""
        if not isinstance(parameters, (list, tuple)):
            raise UsageError("`parameters` must be a list", "write sql(query, [value])")
        query = _engine.bind(query, _words.parameter(parameters))
        del parameters
        return self._rows("sql", locals(), "query")

    @overload
    def report(
        self,
        model: str,
        *,
        date: Day,
        at: Day | None = None,
        with_: Path | Sequence[Path] | None = None,
        set: Mapping[str, object] | None = None,
        entity: Names | None = None,
    ) -> Rows: ...
    @overload
    def report(
        self,
        model: str,
        *,
        date: Day,
        at: Day | None = None,
        with_: Path | Sequence[Path] | None = None,
        set: Mapping[str, object] | None = None,
        entity: Names | None = None,
        output: Path,
        format: str | None = None,
        verbatim: bool = False,
    ) -> None: ...
    def report(
        self,
        model: str,
        *,
        date: Day,
        at: Day | None = None,
        with_: Path | Sequence[Path] | None = None,
        set: Mapping[str, object] | None = None,
        entity: Names | None = None,
        output: Path | None = None,
        format: str | None = None,
        verbatim: bool = False,
    ) -> Rows | None:
        """Computes a model on any date without storing it, perhaps over trial files."""
        return self._rows("report", locals(), "model")

    def build(
        self,
        *,
        force: bool = False,
        fields: Names | None = None,
        no_details: bool = False,
        dry_run: bool = False,
        sequential: bool = False,
        concurrent: bool = False,
        jobs: int | None = None,
        memory: str | None = None,
        cluster: str | None = None,
        model: Names | None = None,
        entity: Names | None = None,
        date: Day | None = None,
        from_: Day | None = None,
        to: Day | None = None,
    ) -> Report:
        """Builds every cell that is missing or stale. If cells fail, it raises `IncompleteError`."""
        return self._report("build", locals())

    def status(
        self,
        *,
        as_known: Known | None = None,
        model: Names | None = None,
        entity: Names | None = None,
        date: Day | None = None,
        from_: Day | None = None,
        to: Day | None = None,
    ) -> Report:
        """Which cells are fresh, stale, missing, failed and closed, and why."""
        return self._report("status", locals())

    def check(self) -> Report:
        """Validates the project's files, without touching data."""
        return self._report("check", locals())

    def plan(
        self,
        *,
        diff: bool = False,
        all: bool = False,
        model: Names | None = None,
        entity: Names | None = None,
        date: Day | None = None,
        from_: Day | None = None,
        to: Day | None = None,
    ) -> Report:
        """What the edits since the last build will do. It stores nothing."""
        return self._report("plan", locals())

    def test(self, *names: str) -> Report:
        """Runs the files in tests/, or those that are named."""
        return self._report("test", locals(), "names")

    def undo(self, commit: int, *, force: bool = False, dry_run: bool = False, reason: str | None = None) -> Report:
        """Reverses a load, with a new commit."""
        return self._report("undo", locals(), "commit")

    def feed_list(self) -> Report:
        """The built-in feeds and the project's."""
        return self._report("feed list", locals())

    def feed_show(self, name: str) -> Report:
        """A feed's text, to copy into feeds/ and change."""
        return self._report("feed show", locals(), "name")

    def feed_draft(
        self,
        file: Path,
        *,
        table: str | None = None,
        date_format: str | None = None,
        decimal: str | None = None,
        delimiter: str | None = None,
        encoding: str | None = None,
        copybook: Path | None = None,
        sheet: str | None = None,
        section: int | None = None,
    ) -> Report:
        """A first feed for a file, and what it would load."""
        return self._report("feed draft", locals(), "file")

    def model_list(self) -> Report:
        """The ready-made models."""
        return self._report("model list", locals())

    def model_add(self, *names: str, replace: bool = False, dry_run: bool = False) -> Report:
        """Copies ready-made models into models/, with those that they need."""
        return self._report("model add", locals(), "names")

    def pack(
        self,
        name: str | None = None,
        *,
        entity: Names | None = None,
        date: Day | None = None,
        output: Path | None = None,
        draft: bool = False,
        as_known: Known | None = None,
        show: bool = False,
    ) -> Report:
        """Makes the client's report, as a page or a workbook for each entity. Without a name, it lists the packs."""
        return self._report("pack", locals(), "name")

    def explain(
        self, model: str, field: str, *, entity: str, date: Day, key: str | None = None, as_known: Known | None = None
    ) -> Report:
        """How a stored value came about."""
        return self._report("explain", locals(), "model", "field")

    def diff(
        self,
        *,
        all: bool = False,
        between: tuple[Known, Known] | None = None,
        model: Names | None = None,
        entity: Names | None = None,
        date: Day | None = None,
        from_: Day | None = None,
        to: Day | None = None,
    ) -> Report:
        """What a rebuild would change, or what changed between two commits."""
        return self._report("diff", locals())

    def history(
        self, model: str, *, entity: str, date: Day, all: bool = False, as_known: Known | None = None
    ) -> Report:
        """Every version of one cell, with who made it and why."""
        return self._report("history", locals(), "model")

    def close(
        self,
        *,
        through: Day,
        entity: Names | None = None,
        as_is: bool = False,
        reason: str | None = None,
        dry_run: bool = False,
        reviewed: int | None = None,
    ) -> Report:
        """Rules off through a date, so that its numbers no longer move."""
        return self._report("close", locals())

    def restate(
        self,
        *,
        reason: str | None = None,
        fields: Names | None = None,
        waived: bool = False,
        reviewed: int | None = None,
        dry_run: bool = False,
        sequential: bool = False,
        concurrent: bool = False,
        jobs: int | None = None,
        memory: str | None = None,
        cluster: str | None = None,
        model: Names | None = None,
        entity: Names | None = None,
        date: Day | None = None,
        from_: Day | None = None,
        to: Day | None = None,
    ) -> Report:
        """Rebuilds closed cells, on the record."""
        return self._report("restate", locals())

    def waive(
        self,
        *,
        reason: str | None = None,
        reject: bool | Names = False,
        check: str | None = None,
        key: Names | None = None,
        dry_run: bool = False,
        reviewed: int | None = None,
        model: Names | None = None,
        entity: Names | None = None,
        date: Day | None = None,
        from_: Day | None = None,
        to: Day | None = None,
    ) -> Report:
        """Accepts differences in closed cells and failed checks or, with `reject`, open rejects."""
        return self._report("waive", locals())

    def reopen(
        self,
        *,
        from_: Day,
        entity: Names | None = None,
        reason: str | None = None,
        dry_run: bool = False,
        reviewed: int | None = None,
    ) -> Report:
        """Undoes a close, from a date on."""
        return self._report("reopen", locals())

    def approve(self, proposal: int, *, dry_run: bool = False) -> Report:
        """Carries out another author's proposal."""
        return self._report("approve", locals(), "proposal")

    def reject(self, proposal: int, *, reason: str) -> Report:
        """Ends a proposal without carrying it out."""
        return self._report("reject", locals(), "proposal")

    def drop_field(
        self, model: str, field: str, *, reason: str | None = None, dry_run: bool = False, reviewed: int | None = None
    ) -> Report:
        """Removes a retired field from a model's cells."""
        return self._report("drop-field", locals(), "model", "field")

    def drop_model(
        self, model: str, *, reason: str | None = None, dry_run: bool = False, reviewed: int | None = None
    ) -> Report:
        """Removes a model and its cells, on the record."""
        return self._report("drop-model", locals(), "model")

    def rename_model(self, old: str, new: str) -> Report:
        """Gives a model another name, and keeps its cells, closings and waivers."""
        return self._report("rename-model", locals(), "old", "new")

    def rename_field(self, model: str, old: str, new: str) -> Report:
        """Gives a field another name, and keeps its values, closings and waivers."""
        return self._report("rename-field", locals(), "model", "old", "new")

    def merge_security(self, old: str, new: str, *, reason: str | None = None, dry_run: bool = False) -> Report:
        """Makes one security of two, with a commit that can be undone."""
        return self._report("merge-security", locals(), "old", "new")

    def purge(
        self,
        *,
        before: Day,
        reason: str | None = None,
        yes: bool = False,
        dry_run: bool = False,
        reviewed: int | None = None,
    ) -> Report:
        """Deletes the closed dates before one, for good."""
        return self._report("purge", locals())

    def log(self, *, limit: int | None = None) -> Report:
        """The commits, newest first."""
        return self._report("log", locals())

    def run(self, job: str) -> Report:
        """Runs a job now."""
        return self._report("run", locals(), "job")

    def publish(self, name: str, *, as_is: bool = False) -> Report:
        """Brings a database or a folder of Parquet files level with the mart."""
        return self._report("publish", locals(), "name")

    def verify(self, *, rebuild: bool = False) -> Report:
        """Checks every file and the catalog against their checksums."""
        return self._report("verify", locals())

    def compact(self) -> Report:
        """Merges small files. Every version is kept."""
        return self._report("compact", locals())

    def backup(self, to: Path) -> Report:
        """Copies the project and its store to a new folder, while others may write."""
        return self._report("backup", locals(), "to")

    def migrate_store(self) -> Report:
        """Moves the project's own store to where [store] in ruleoff.toml says."""
        return self._report("migrate-store", locals())

    def upgrade(self) -> Report:
        """Brings a store of an earlier format up to date."""
        return self._report("upgrade", locals())

    def user_list(self) -> Report:
        """Those who may log in to `ruleoff serve`."""
        return self._report("user list", locals())

    def user_add(self, name: str, *, role: str, password: str) -> Report:
        """Adds a user."""
        return self._report("user add", locals(), "name")

    def user_password(self, name: str, *, password: str) -> Report:
        """Changes a user's password, which ends their logins and their token."""
        return self._report("user password", locals(), "name")

    def user_role(self, name: str, role: str) -> Report:
        """Changes a user's role."""
        return self._report("user role", locals(), "name", "role")

    def user_token(self, name: str) -> Report:
        """A new token for the HTTP API, in place of the user's last."""
        return self._report("user token", locals(), "name")

    def user_remove(self, name: str) -> Report:
        """Removes a user."""
        return self._report("user remove", locals(), "name")


def _parted(data: Iterable[Any], *, is_routed: bool) -> tuple[tuple[Path, ...], list[tuple[str, Frame]]]:
    """The paths, and the frames with their names."""
    paths: list[Path] = []
    frames: list[tuple[str, Frame]] = []
    for item in (item for given in data for item in (given if isinstance(given, (list, tuple)) else [given])):
        if isinstance(item, (str, os.PathLike)):
            paths.append(item)
        else:
            frames += item.items() if isinstance(item, Mapping) else [("", item)]
    for name, frame in frames:
        if not hasattr(frame, "__arrow_c_stream__"):
            hint = "give a path, or a frame of pandas 2.2, Polars 1.3, PyArrow 14 or later; collect() a lazy one"
            raise UsageError(f"a {type(frame).__name__} cannot be loaded", hint)
        if not name and not is_routed:
            raise UsageError("a data frame does not say which table it is for", 'write load(frame, table="positions")')
    return tuple(paths), [(name or f"data frame {nth}", _mended(frame)) for nth, (name, frame) in enumerate(frames, 1)]


def _mended(frame: Any) -> Any:
    """Polars gives a column of just None a buffer, which the interface forbids and Rust's Arrow refuses."""
    polars = sys.modules.get("polars")
    return frame.cast({polars.Null: polars.String}) if polars and isinstance(frame, polars.DataFrame) else frame
