"""Drives the `headwater` shell, one process per call."""

import json
import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any

from engines import shell_json, sql
from engines.tables import Change, EngineError, Table, Version, Where
from engines.values import Row

TIMEOUT_SECONDS = 3600


class Headwater:
    def __init__(self, warehouse: Path) -> None:
        self._command = [os.environ["HEADWATER"], "--warehouse", str(warehouse)]

    def run(self, *statements: str, output_format: str = "csv") -> str:
        arguments = [part for statement in statements for part in ("-c", statement)]
        return self._shell("--format", output_format, *arguments)

    def killed(self) -> "Headwater":
        """The same, with each shell killed after its last reply, so that it flushes nothing."""
        return _Killed(Path(self._command[-1]))

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Has a server look at every table ten times a second."""
        flags = ["serve", "--listen", "127.0.0.1:0", "--maintenance-interval", "100ms"]
        with subprocess.Popen([*self._command, *flags], stdout=subprocess.PIPE) as server:
            try:
                assert server.stdout
                assert server.stdout.readline().startswith(b"Listening")
                yield
            finally:
                server.terminate()
                server.communicate()

    def run_file(self, path: Path) -> str:
        return self._shell("--format", "csv", "-f", str(path))

    def ingest(self, table: Table, path: Path, *flags: str) -> None:
        self._shell("ingest", sql.table_name(table), str(path), *flags)

    def warnings(self, statement: str) -> str:
        return self._process("-c", statement).stderr

    def _shell(self, *arguments: str) -> str:
        return self._process(*arguments).stdout

    def _process(self, *arguments: str) -> "subprocess.CompletedProcess[str]":
        shell = subprocess.run(
            [*self._command, "-q", *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=TIMEOUT_SECONDS,
        )
        if shell.returncode != 0:
            error = EngineError(shell.stderr)
            error.add_note(f"status {shell.returncode} from: {' '.join(arguments)[:2000]}")
            raise error
        return shell

    def query(self, statement: str) -> list[dict[str, Any]]:
        output = self.run(statement, output_format="json")
        records: list[dict[str, Any]] = json.loads(output, parse_float=Decimal)
        return records

    def call(self, procedure: str, table: Table, **arguments: str | int) -> None:
        named = {"table": sql.table_name(table)} | arguments
        listed = ", ".join(
            f"{name} => {sql.quoted(value) if isinstance(value, str) else value}"
            for name, value in named.items()
        )
        self.run(f"CALL sys.{procedure}({listed})")

    def create(self, table: Table) -> None:
        self.run(sql.create_table(table))

    def alter(self, table: Table, change: Change, name: str, to: str = "") -> Table:
        clause = {
            "add": f"ADD COLUMN {name} {to}",
            "drop": f"DROP COLUMN {name}",
            "rename": f"RENAME COLUMN {name} TO {to}",
            "retype": f"ALTER COLUMN {name} TYPE {to}",
            "set": f"SET TBLPROPERTIES {sql.properties({name: to})}",
        }[change]
        self.run(f"ALTER TABLE {sql.table_name(table)} {clause}")
        return table.altered(change, name, to)

    def insert(self, table: Table, *commits: Sequence[Row]) -> None:
        name = sql.table_name(table)
        self.run(*(f"INSERT INTO {name} {sql.values(table, rows)}" for rows in commits))

    def overwrite(self, table: Table, rows: Sequence[Row]) -> None:
        self.run(f"INSERT OVERWRITE {sql.table_name(table)} {sql.values(table, rows)}")

    def delete(self, table: Table, where: Where) -> None:
        self.run(f"DELETE FROM {sql.table_name(table)} WHERE {sql.condition(table, where)}")

    def compact(self, table: Table) -> None:
        self.call("compact", table)

    def read(self, table: Table, where: Where | None = None, version: Version = None) -> list[Row]:
        statement = f"SELECT {shell_json.projection(table)} FROM {sql.table_name(table)}"
        if version is not None:
            statement += f" VERSION AS OF {version!r}"
        if where:
            statement += f" WHERE {sql.condition(table, where)}"
        return [shell_json.row_of(record, table) for record in self.query(statement)]

    def changes(self, table: Table, function: str, *arguments: int | str) -> list[Row]:
        """The `[kind, row]` pairs of a change function such as `changes_between`."""
        listed = ", ".join(map(repr, [sql.table_name(table), *arguments]))
        statement = f"SELECT _change, {shell_json.projection(table)} FROM {function}({listed})"
        return [[r["_change"], shell_json.row_of(r, table)] for r in self.query(statement)]

    def explain_analyze(self, table: Table, where: Where) -> str:
        source = f"{sql.table_name(table)} WHERE {sql.condition(table, where)}"
        return self.run(f"EXPLAIN ANALYZE SELECT * FROM {source}")

    def create_tag(self, table: Table, tag: str) -> None:
        self.call("create_tag", table, tag=tag)

    def create_branch(self, table: Table, branch: str, tag: str) -> None:
        self.call("create_branch", table, branch=branch, tag=tag)

    def fast_forward(self, table: Table, branch: str) -> None:
        self.call("fast_forward", table, branch=branch)

    def rollback(self, table: Table, snapshot: int) -> None:
        self.call("rollback", table, snapshot=snapshot)

    def expire(self, table: Table) -> None:
        """Expires every snapshot but the latest."""
        self.call("expire_snapshots", table, retain_max=1, retain_min=1)

    def remove_orphans(self, table: Table) -> None:
        self.call("remove_orphan_files", table)

    def verify(self, table: Table) -> None:
        self.call("verify", table)


class _Killed(Headwater):
    def run(self, *statements: str, output_format: str = "csv") -> str:
        command, pipe = [*self._command, "-q", "--format", output_format], subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, encoding="utf-8") as shell:
            assert shell.stdin is not None
            assert shell.stdout is not None
            print(*statements, "SELECT 'ended';", sep=";\n", file=shell.stdin, flush=True)
            for line in shell.stdout:
                if "ended" in line:
                    shell.kill()
                    return ""
        raise EngineError(f"status {shell.returncode} from: {statements}")
