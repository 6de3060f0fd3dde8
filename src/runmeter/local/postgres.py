"""A PostgreSQL server on loopback, with a password and PostgreSQL's own durable defaults."""

import os
import pwd
import secrets
import shutil
import signal
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from runmeter.local import programs
from runmeter.local.process import Process
from runmeter.local.server import HOST, Server

USER = "runmeter"


class Postgres(Server):
    """`settings` are server settings, read at each start. `bin_dir` chooses the installation."""

    def __init__(
        self,
        folder: Path,
        *,
        settings: Mapping[str, object] | None = None,
        bin_dir: Path | None = None,
    ) -> None:
        super().__init__(folder)
        self.data_dir = self.folder / "data"
        self.bin_dir = bin_dir or programs.postgres_bin_dir(self._version_of_data())
        self.settings = {
            "listen_addresses": HOST,
            "port": self.port,
            "unix_socket_directories": "",
            **(settings or {}),
        }
        self._password_path = self.folder / "password"
        if not self.data_dir.exists():
            self._create_data()
        self.password = self._password_path.read_text()

    @property
    def url(self) -> str:
        return self.url_of("postgres")

    def url_of(self, database: str) -> str:
        return f"postgresql://{USER}:{self.password}@{HOST}:{self.port}/{database}"

    def _version_of_data(self) -> int | None:
        """Data files open only in the major version that made them."""
        path = self.data_dir / "PG_VERSION"
        return int(path.read_text()) if path.exists() else None

    def _create_data(self) -> None:
        self._password_path.touch(mode=0o600)
        self._password_path.write_text(secrets.token_hex(16))
        # Built aside, so that an interrupted start leaves nothing that looks like a database.
        unfinished = self.folder / "unfinished"
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(mode=0o700)
        if account := _account():
            os.chown(unfinished, account.pw_uid, account.pw_gid)
            os.chown(self._password_path, account.pw_uid, account.pw_gid)
        options = [f"--username={USER}", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"]
        self._run(
            "initdb", options, {"--pgdata": unfinished, "--pwfile": self._password_path}
        ).wait()
        unfinished.rename(self.data_dir)

    def _launch(self) -> Process:
        options = [f"--{name}={value}" for name, value in self.settings.items()]
        return self._run("postgres", options, {"-D": self.data_dir})

    def _is_ready(self) -> bool:
        try:
            lines = (self.data_dir / "postmaster.pid").read_text().splitlines()
        except FileNotFoundError:
            return False
        return lines[:1] == [str(self.pid)] and lines[-1].strip() == "ready"

    def _run(self, program: str, options: list[str], paths: dict[str, Path]) -> Process:
        account = _account()
        identity: dict[str, Any] = {}
        if account:
            identity = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
        command = [str(self.bin_dir / program)]
        descriptors = []
        for flag, path in paths.items():
            if account and sys.platform == "linux":
                # The account may be barred from the folders above, as from /root. An inherited
                # descriptor leads past them to this one path, and no permission has to change.
                descriptors.append(os.open(path, os.O_RDONLY))
                path = Path(f"/proc/self/fd/{descriptors[-1]}")
            command += [flag, str(path)]
        try:
            return Process(
                "PostgreSQL",
                command + options,
                log_path=self.log_path,
                stop_signal=signal.SIGINT,
                # Ends every backend at once and without a checkpoint; SIGKILL would orphan them.
                kill_signal=signal.SIGQUIT,
                cwd="/",
                env={"PATH": os.defpath, "LC_ALL": "C", "TZ": "UTC"},
                pass_fds=descriptors,
                **identity,
            )
        finally:
            for descriptor in descriptors:
                os.close(descriptor)


def _account() -> pwd.struct_passwd | None:
    """Whom to run as, if not ourselves: PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return None
    try:
        return pwd.getpwnam("postgres")
    except KeyError:
        return pwd.getpwnam("nobody")
