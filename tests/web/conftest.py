import os
import subprocess
import sys
from contextlib import ExitStack
from functools import partial

import pytest
from fastapi.testclient import TestClient

from runmeter.web import Access, create_app
from tests.reports import usage


@pytest.fixture
def store(database_url):
    usage.publish_prices(database_url)
    return partial(usage.store, database_url)


@pytest.fixture
def open_client(database_url):
    with ExitStack() as clients:

        def open_one(url=database_url, access=None):
            app = create_app(url, access or Access())
            return clients.enter_context(TestClient(app, "http://localhost"))

        yield open_one


@pytest.fixture
def client(open_client):
    return open_client()


@pytest.fixture
def serve(database_url):
    """Starts `runmeter serve` on a free port of loopback. The process has its `.url`."""
    with ExitStack() as servers:

        def start(**env):
            server = subprocess.Popen(
                [sys.executable, "-m", "runmeter", "serve", "--port=0"],
                env=os.environ | {"RUNMETER_DATABASE_URL": database_url} | env,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            servers.enter_context(server)
            servers.callback(server.kill)
            line = server.stdout.readline()
            assert line.startswith("The dashboard is at http://127.0.0.1:"), line
            server.url = line.split()[-1]
            return server

        yield start
