"""Drives Java Paimon through the program in `interop/java`."""

import json
import os
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from engines.datatypes import parse_type
from engines.tables import Change, EngineError, Table, Version, Where, scan_options
from engines.values import Row

TIMEOUT_SECONDS = 3600
RELEASE = tuple(int(part) for part in os.environ.get("PAIMON_JAVA", "2.1.0").split("."))
ZONE = os.environ.get("JAVA_ZONE", "UTC")


class Jvm:
    """The running peer. It answers one request at a time, for any warehouse."""

    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self._process = process

    def ask(self, request: dict[str, Any]) -> Any:
        requests, answers = self._process.stdin, self._process.stdout
        assert requests is not None
        assert answers is not None
        watchdog = threading.Timer(TIMEOUT_SECONDS, self._process.kill)
        watchdog.start()
        try:
            print(json.dumps(request), file=requests, flush=True)
            line = answers.readline()
        finally:
            watchdog.cancel()
        if not line:
            raise EngineError(f"the Java peer ended with status {self._process.wait()}")
        answer = json.loads(line)
        if "error" in answer:
            raise EngineError(answer["error"])
        return answer["result"]


@contextmanager
def start_jvm(zone: str = ZONE) -> Iterator[Jvm]:
    command = [
        "java",
        "-Xmx2g",
        "-XX:+UseSerialGC",
        "-XX:TieredStopAtLevel=1",
        f"-Duser.timezone={zone}",
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
        "-Dorg.slf4j.simpleLogger.log.org.apache.paimon.utils.HadoopUtils=error",
        "-cp",
        os.environ["PAIMON_JAVA_CLASS_PATH"],
        "headwater.interop.Peer",
    ]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, encoding="utf-8") as process:
        yield Jvm(process)


class Java:
    def __init__(self, jvm: Jvm, warehouse: Path) -> None:
        self._jvm = jvm
        self._warehouse = warehouse

    def _ask(self, operation: str, table: Table, **arguments: Any) -> Any:
        target = {
            "warehouse": str(self._warehouse),
            "database": table.database,
            "table": table.name,
        }
        return self._jvm.ask({"operation": operation} | target | arguments)

    def _list(self, operation: str, table: Table, **arguments: Any) -> list[Any]:
        return list(self._ask(operation, table, **arguments))

    def create(self, table: Table) -> None:
        columns = [{"name": c, "type": table.type_of(c).as_paimon_json()} for c in table.columns]
        self._ask(
            "create",
            table,
            columns=columns,
            key=table.key,
            partition=table.partition,
            options=table.options,
        )

    def describe(self, table: Table) -> Table:
        """The table's stored columns, in Java's spelling, and its keys."""
        found = self._ask("describe", table)
        key, partition = tuple(found["key"]), tuple(found["partition"])
        return Table(found["columns"], key, partition, name=table.name, database=table.database)

    def comments(self, table: Table) -> dict[str, str | None]:
        """The table's comment under the empty name, and those of its columns."""
        return dict(self._ask("comments", table))

    def tables(self) -> dict[str, list[str]]:
        """The names of the tables in each database."""
        return dict(self._ask("list", Table({})))

    def core_options(self) -> dict[str, str]:
        """The keys of `CoreOptions`, and the Java type of each."""
        return dict(self._ask("core_options", Table({})))

    def alter(self, table: Table, change: Change, name: str, to: str = "") -> Table:
        target = parse_type(to).as_paimon_json() if change in ("add", "retype") else to
        self._ask("alter", table, change=change, name=name, to=target)
        return table.altered(change, name, to)

    def write(self, table: Table, *commits: Sequence[Row], pause_ms: int = 0) -> None:
        """Makes each commit, a list of `[kind, row]`, through one streaming writer."""
        self._ask("write", table, commits=commits, pause_ms=pause_ms)

    def insert(self, table: Table, *commits: Sequence[Row]) -> None:
        self.write(table, *([["+I", row] for row in rows] for rows in commits))

    def overwrite(self, table: Table, rows: Sequence[Row]) -> None:
        self._ask("overwrite", table, rows=rows)

    def delete(self, table: Table, where: Where) -> None:
        """Deletes from a key table, or from an unbucketed append table with vectors."""
        if table.key:
            self.write(table, [["-D", row] for row in self.read(table, where)])
        else:
            self._ask("mark_deleted", table, where=asdict(where))

    def compact(self, table: Table, overrides: dict[str, str] | None = None) -> None:
        self._ask("compact", table, overrides=overrides)

    def read(self, table: Table, where: Where | None = None, version: Version = None) -> list[Row]:
        predicate = asdict(where) if where else None
        return self._list("read", table, where=predicate, overrides=scan_options(version))

    def export(self, table: Table, path: Path) -> None:
        """Writes the table's rows to a file of JSON lines."""
        self._ask("export", table, path=str(path))

    def planned_rows(self, table: Table, where: Where) -> int:
        """How many rows Java would read after using statistics and indexes."""
        return int(self._ask("plan", table, where=asdict(where)))

    def stream(self, table: Table, consumer: str | None = None) -> list[Row]:
        """The `[kind, row]` pairs from the first snapshot on, or from where a consumer stands."""
        overrides = {"scan.mode": "from-snapshot", "scan.snapshot-id": "1"}
        if consumer:
            overrides |= {"consumer-id": consumer, "consumer.expiration-time": "1 d"}
        return self._list("stream", table, overrides=overrides)

    def snapshots(self, table: Table) -> list[dict[str, Any]]:
        return self._list("snapshots", table)

    def latest_snapshot(self, table: Table) -> int:
        return int(self.snapshots(table)[-1]["id"])

    def files(self, table: Table) -> list[dict[str, Any]]:
        return self._list("files", table)

    def indexes(self, table: Table, index_type: str) -> list[dict[str, Any]]:
        return [file for file in self._list("indexes", table) if file["type"] == index_type]

    def create_tag(self, table: Table, tag: str) -> None:
        self._ask("create_tag", table, tag=tag)

    def create_branch(self, table: Table, branch: str, tag: str) -> None:
        self._ask("create_branch", table, branch=branch, tag=tag)

    def fast_forward(self, table: Table, branch: str) -> None:
        self._ask("fast_forward", table, branch=branch)

    def rollback(self, table: Table, snapshot: int) -> None:
        self._ask("rollback", table, snapshot=snapshot)

    def expire(self, table: Table) -> None:
        """Expires every snapshot but the latest."""
        self._ask("expire", table)

    def remove_orphans(self, table: Table) -> None:
        self._ask("remove_orphans", table)
