"""A PostgreSQL that takes only TLS."""

import os

import pytest
import trustme

from runmeter import History, Meter, RunmeterError
from runmeter.local.postgres import Postgres
from tests.deploy.installation import Installation


@pytest.fixture(scope="module")
def installed(tmp_path_factory, certificates):
    tls = {"ssl": "on", "ssl_cert_file": "server.pem", "ssl_key_file": "server.pem"}
    postgres = Postgres(tmp_path_factory.mktemp("postgres"), settings=tls)
    pem, owner = certificates.server(postgres.data_dir / "server.pem"), postgres.data_dir.stat()
    pem.chmod(0o600)
    os.chown(pem, owner.st_uid, owner.st_gid)
    (postgres.data_dir / "pg_hba.conf").write_text("hostssl all all 127.0.0.1/32 scram-sha-256\n")
    with postgres:
        installation = Installation(postgres)
        installation.init(writer="writer", reader="reader")
        yield installation


def test_runs_are_written_and_read_over_verified_tls(installed, certificates):
    verified = f"?sslmode=verify-full&sslrootcert={certificates.ca_file}"
    with Meter(installed.url("writer") + verified) as meter:
        with meter.run("agent") as run:
            pass
        assert meter.flush(60).status == "complete"
    with History(installed.url("reader") + verified) as history:
        assert history.lookup_completed(run.key).summary.outcome == "ok"


def test_a_refused_connection_says_why(installed, tmp_path):
    stranger = tmp_path / "stranger.pem"
    trustme.CA().cert_pem.write_to_path(stranger)
    for options, cause in [
        ("sslmode=disable", "no encryption"),
        (f"sslmode=verify-full&sslrootcert={stranger}", "certificate verify failed"),
        (f"sslmode=verify-full&sslrootcert={tmp_path}/absent.pem", "sslrootcert"),
        (f"sslmode=verify-full&sslrootcert={__file__}", "sslrootcert"),
        ("sslmode=verify-full", "sslrootcert"),
        ("sslmode=verify", "sslmode"),
        ("pgbouncer=true", "pgbouncer"),
    ]:
        url = f"{installed.url('reader')}?{options}"
        with History(url) as history, pytest.raises(RunmeterError) as raised:
            history.list_completed()
        assert cause in str(raised.value)
        assert installed.password not in str(raised.value)
