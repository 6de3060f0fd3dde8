"""Reading an export as its users would, to compare it with the views."""

import csv
import json
import sqlite3
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal

import pymysql
from pyarrow import parquet

from benchmarks.mysql import USER
from runmeter.sinks.database import Database
from tests.support import run_sync

KEYS = {
    "agent_usage_turns": "id",
    "agent_usage_calls": "root_id",
    "agent_charges": "root_id",
    "spend": "quarter_hour",
}
TIMES = {"started_at", "finished_at", "charged_at", "quarter_hour"}


def comparable(rows):
    """NULL stays None, and a number that became a float stays unequal."""

    def value(name, cell):
        if cell is None:
            return None
        if name in TIMES:
            time = datetime.fromisoformat(cell) if isinstance(cell, str) else cell
            return time.replace(tzinfo=time.tzinfo or UTC)
        if name in ("labels", "units"):
            return json.dumps(json.loads(cell) if isinstance(cell, str) else cell, sort_keys=True)
        if name == "pending":
            return {"t": True, "f": False, 1: True, 0: False}[cell]
        if isinstance(cell, Decimal):
            return f"{cell:f}"
        return cell.decode() if isinstance(cell, bytes) else str(cell)

    return Counter(tuple((name, value(name, cell)) for name, cell in row.items()) for row in rows)


def views(database_url):
    async def read():
        async with Database(database_url) as database, database.reading() as connection:
            return {v: comparable(await connection.fetch(f"TABLE runmeter.{v}")) for v in KEYS}

    return run_sync(read())


class Tables:
    def contents(self):
        return {view: comparable(self.query(f"SELECT * FROM {view}")) for view in KEYS}

    def query(self, sql):
        with closing(self.connect()) as connection:
            cursor = connection.cursor()
            cursor.execute(sql)
            names = [column[0] for column in cursor.description or ()]
            rows = [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]
            connection.commit()
            return rows


class Sqlite(Tables):
    def __init__(self, path):
        self.path = path
        self.arguments = [f"sqlite:///{path}"]

    def connect(self):
        return sqlite3.connect(self.path)


class Mysql(Tables):
    def __init__(self, server, name, options=""):
        self.server, self.name = server, name
        self.arguments = [server.url_of(name) + options]

    def connect(self):
        login = {"user": USER, "password": self.server.password, "database": self.name}
        return pymysql.connect(host="127.0.0.1", port=self.server.port, **login)


class Files:
    def __init__(self, path, format):
        self.path, self.format = path, format
        self.arguments = [str(path), f"--format={format}"]

    def batches(self):
        return sorted(self.path.glob("[0-9]*"))

    def contents(self):
        """Loads the batches by the rule in the manual."""
        tables = {}
        for batch in self.batches():
            for view, key in KEYS.items():
                kept = Counter()
                if batch.name.endswith("changes"):
                    name = "replaced_quarter_hours" if view == "spend" else "replaced_turns"
                    replaced = {row[0][1] for row in self.read(batch, name)}
                    kept = Counter(
                        r for r in tables[view].elements() if dict(r)[key] not in replaced
                    )
                tables[view] = kept + self.read(batch, view)
        return tables

    def read(self, batch, name):
        path = batch / f"{name}.{self.format}"
        if self.format == "parquet":
            return comparable(parquet.read_table(path).to_pylist())
        with path.open(encoding="utf-8", newline="") as lines:
            if self.format == "jsonl":
                return comparable(map(json.loads, lines))
            rows = csv.DictReader(lines)
            return comparable({k: v.removeprefix("'") or None for k, v in r.items()} for r in rows)
