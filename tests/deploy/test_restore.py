"""The manual's backup and restore, with real pg_dump and pg_restore."""

import asyncio
import re

import pytest

from tests import wire
from tests.deploy import manual
from tests.deploy.programs import output_of
from tests.support import fetch

pytestmark = pytest.mark.deploy


def test_a_restored_database_has_its_rows_and_its_roles_access(postgres, installation, tmp_path):
    def shell(line):
        environment = {"PATH": postgres.bin_dir, "OWNER_URL": installation.url("owner")}
        output_of("/bin/sh", "-ec", line, cwd=tmp_path, env=environment)

    def store(*segments):
        asyncio.run(wire.store(installation.url("writer"), wire.record(*segments)))

    def costs():
        sql = "SELECT sum(calls) AS calls, sum(known_cost_pico_usd) AS cost FROM runmeter.spend"
        return fetch(installation.url("reader"), sql)

    installation.init(writer="writer", reader="reader")
    before, after = wire.run(wire.usage(1000, 100)), wire.run(wire.usage(7, 3))
    store(before)
    shell(*manual.block("pg_dump"))
    store(after)
    whole = costs()

    fetch(installation.url("owner"), "DROP SCHEMA runmeter CASCADE")
    shell(re.search(r"`(pg_restore .*)`", manual.PAGE)[1])
    assert installation.init().migrations == []
    assert costs()[0]["calls"] == 1
    store(before, after)
    assert costs() == whole
