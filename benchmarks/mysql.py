"""A MySQL server on loopback, with a password, to try exports on."""

import os
import secrets
import shutil
from pathlib import Path

from runmeter.local import programs
from runmeter.local.process import Process
from runmeter.local.server import HOST, Server

USER = "runmeter"


class Mysql(Server):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._program = programs.from_conda_forge("mysql", "mysql-server 9.*") / "bin/mysqld"
        self._data_dir = self.folder / "data"
        self._password_path = self.folder / "password"
        if not self._data_dir.exists():
            self._create_data()
        self.password = self._password_path.read_text()

    def url_of(self, database: str) -> str:
        return f"mysql://{USER}:{self.password}@{HOST}:{self.port}/{database}"

    def _create_data(self) -> None:
        password = secrets.token_hex(16)
        self._password_path.touch(mode=0o600)
        self._password_path.write_text(password)
        accounts = self.folder / "accounts.sql"
        accounts.write_text(
            f"CREATE USER {USER} IDENTIFIED BY '{password}';\nGRANT ALL ON *.* TO {USER};\n"
        )
        # Built aside, so that an interrupted start leaves nothing that looks like a database.
        unfinished = self.folder / "unfinished"
        shutil.rmtree(unfinished, ignore_errors=True)
        self._run(unfinished, "--initialize", f"--init-file={accounts}").wait()
        accounts.unlink()
        unfinished.rename(self._data_dir)

    def _launch(self) -> Process:
        listen = (f"--bind-address={HOST}", f"--port={self.port}", "--socket=", "--mysqlx=OFF")
        return self._run(self._data_dir, *listen, "--local-infile=ON")

    def _is_ready(self) -> bool:
        return "ready for connections" in self.process.log()

    def _run(self, data_dir: Path, *options: str) -> Process:
        command = [str(self._program), "--no-defaults", f"--datadir={data_dir}", *options]
        command += ["--skip-log-bin", "--performance-schema=OFF", "--secure-file-priv=NULL"]
        if os.geteuid() == 0:
            command.append("--user=root")
        return Process("MySQL", command, log_path=self.log_path, cwd="/")
