import signal

import httpx
import pytest

from runmeter import InvalidSettings
from runmeter.web import Access

TOKEN = "a-token-of-some-length"


@pytest.mark.parametrize("address", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example.com"])
def test_any_address_but_loopback_needs_a_token(address):
    with pytest.raises(InvalidSettings, match="RUNMETER_DASHBOARD_TOKEN"):
        Access.listening_on(address)
    assert TOKEN not in repr(Access.listening_on(address, token=TOKEN))


def test_the_command_refuses_before_it_listens(cli):
    # Were the check gone, it would stop at the missing database and still bind nothing.
    result = cli("serve", "--host", "0.0.0.0", env={"RUNMETER_DATABASE_URL": ""})
    assert result.returncode == 1 and "needs a token" in result.stderr


@pytest.mark.parametrize("token", ["short", " " * 20])
def test_a_weak_token_is_refused(token):
    with pytest.raises(InvalidSettings, match="at least 16"):
        Access.listening_on("127.0.0.1", token=token)


def test_only_known_hosts_are_served(open_client):
    client = open_client(access=Access.listening_on("::1", allowed_hosts=["Costs.Example:443"]))
    served = ["localhost:8000", "LOCALHOST.", "127.0.0.1", "[::1]:8000", "costs.example"]
    refused = ["other.example", "localhost.other.example", "localhost:1@x", "192.0.2.1", ""]
    assert [
        client.get("/api/runs", headers={"Host": host}).status_code for host in served + refused
    ] == [200] * 5 + [400] * 5


def test_everything_but_the_probe_needs_the_token(open_client):
    client = open_client(access=Access.listening_on("0.0.0.0", token=TOKEN))
    bearer = {"Authorization": f"Bearer {TOKEN}"}
    for path in ("/", "/runs", "/health", "/api/report", "/openapi.json", "/static/icon.svg"):
        assert client.get(path).headers["WWW-Authenticate"].startswith("Basic")
        assert client.get(path, headers=bearer).status_code == 200
    for wrong in (b"Bearer", b"Bearer " + TOKEN[:-1].encode(), b"Bearer \xff", b"Basic \xff"):
        assert client.get("/", headers={"Authorization": wrong}).status_code == 401
    assert client.get("/", auth=(TOKEN, "")).status_code == 401
    assert client.get("/", auth=("anyone", TOKEN)).status_code == 200
    assert client.get("/", headers=bearer | {"Host": "192.0.2.1:8000"}).status_code == 200
    assert client.get("/", headers=bearer | {"Host": "other.example"}).status_code == 400


def test_the_probe_needs_no_token_host_or_database(open_client, postgres):
    client = open_client(postgres.url_of("absent"), Access(TOKEN))
    for host in ("192.0.2.1:8000", "dashboard"):
        assert client.get("/healthz", headers={"Host": host}).text == "ok\n"


def test_the_token_comes_from_a_secrets_file_and_is_never_logged(serve, cli, tmp_path):
    (tmp_path / "runmeter_dashboard_token").write_text(TOKEN + "\n")
    server = serve(RUNMETER_SECRETS_DIR=str(tmp_path))
    with httpx.Client(base_url=server.url, trust_env=False, timeout=60) as client:
        assert client.get("/", params={"token": TOKEN}).status_code == 401
        assert client.get("/", auth=("", TOKEN)).status_code == 200
        taken = cli("serve", "--port", client.base_url.port)
    assert taken.returncode == 1 and "Choose another --port" in taken.stderr
    server.send_signal(signal.SIGINT)
    assert (server.communicate(timeout=60)[0], server.returncode) == ("", 0)
