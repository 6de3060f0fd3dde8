"""A real PgBouncer in transaction mode, on loopback."""

import os
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from runmeter.local.process import Process
from runmeter.local.server import HOST, Server
from tests.deploy.programs import debian_program


class PgBouncer(Server):
    def __init__(self, folder, postgres, certificates):
        super().__init__(folder)
        server = urlsplit(postgres.url)
        self._login = f"{server.username}:{server.password}"
        (folder / "users").write_text(f'"{server.username}" "{server.password}"\n')
        settings = {
            "listen_addr": HOST,
            "listen_port": self.port,
            "unix_socket_dir": "",
            "auth_type": "scram-sha-256",
            "auth_file": folder / "users",
            "auth_user": server.username,
            "pool_mode": "transaction",
            # Whatever relies on a session fails at once, and not only under load.
            "server_reset_query_always": 1,
            "server_round_robin": 1,
        }
        if certificates:
            pem = certificates.server(folder / "server.pem")
            settings |= {"client_tls_sslmode": "require", "client_tls_key_file": pem}
            settings |= {"client_tls_cert_file": pem}
        if os.geteuid() == 0:
            # It refuses to stay root.
            settings["user"] = "nobody"
            folder.chmod(0o755)
        lines = ["[databases]", f"* = host={server.hostname} port={server.port}", "[pgbouncer]"]
        lines += [f"{name} = {value}" for name, value in settings.items()]
        (folder / "pgbouncer.ini").write_text("\n".join(lines) + "\n")

    def url_of(self, database):
        return f"postgresql://{self._login}@{HOST}:{self.port}/{database}"

    def _launch(self):
        command = [debian_program("pgbouncer"), self.folder / "pgbouncer.ini"]
        return Process("PgBouncer", command, log_path=self.log_path)

    def _is_ready(self):
        return "process up" in self.process.log()


@contextmanager
def running_pgbouncer(postgres, certificates=None):
    with TemporaryDirectory(prefix="runmeter-test-") as folder:
        pgbouncer = PgBouncer(Path(folder), postgres, certificates)
        pgbouncer.start()
        try:
            yield pgbouncer
        finally:
            pgbouncer.kill()
