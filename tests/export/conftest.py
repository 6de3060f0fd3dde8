import asyncio

import pytest
from click.testing import CliRunner

from benchmarks.mysql import Mysql
from runmeter.cli.app import app
from tests import wire
from tests.conftest import throwaway, unique
from tests.export import copies
from tests.retention.stored import publish_prices


@pytest.fixture(scope="session")
def mysql():
    with throwaway(Mysql) as server:
        yield server


@pytest.fixture
def copy(request, tmp_path):
    """A destination, of the kind that the test is parametrised with, or SQLite."""
    kind = getattr(request, "param", "sqlite")
    if kind == "sqlite":
        return copies.Sqlite(tmp_path / "usage.db")
    if not kind.startswith("mysql"):
        return copies.Files(tmp_path / "usage", kind)
    server, name = request.getfixturevalue("mysql"), unique("export")
    copies.Mysql(server, "mysql").query(f"CREATE DATABASE {name} CHARACTER SET latin1")
    return copies.Mysql(server, name, kind.removeprefix("mysql"))


@pytest.fixture
def store(database_url):
    asyncio.run(publish_prices(database_url))
    return lambda *segments: asyncio.run(wire.store(database_url, wire.record(*segments)))


@pytest.fixture
def command(database_url):
    def run(*arguments, env=None):
        env = {"RUNMETER_DATABASE_URL": database_url} | (env or {})
        done = CliRunner().invoke(app, arguments, env=env, catch_exceptions=False)
        return done.output

    return run


@pytest.fixture
def export(command, copy, database_url):
    """Exports, checks that the copy then equals the views, and returns what the command said."""

    def run(*options):
        said = command("export", *copy.arguments, *options)
        assert copy.contents() == copies.views(database_url)
        return said

    return run
