"""Finds Java, Kafka's jars, PostgreSQL and MySQL, and installs what is missing into a cache."""

import hashlib
import logging
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import platformdirs
from filelock import FileLock

from runmeter.errors import InvalidSettings
from runmeter.local import maven
from runmeter.local.process import Process

OLDEST_JAVA = 17
OLDEST_POSTGRES = 14

# Where Debian, Red Hat, Homebrew and Postgres.app put servers that are not on the PATH.
_POSTGRES_FOLDERS = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
    "Applications/Postgres.app/Contents/Versions/*/bin",
)

log = logging.getLogger(__name__)


def cache_dir() -> Path:
    """Root uses the system's cache, because PostgreSQL's account cannot enter root's home."""
    if os.geteuid() == 0:
        return platformdirs.site_cache_path("runmeter")
    return platformdirs.user_cache_path("runmeter")


@cache
def java() -> Path:
    home = os.environ.get("JAVA_HOME")
    for found in (home and shutil.which("java", path=Path(home, "bin")), shutil.which("java")):
        if found and _major_version(Path(found)) >= OLDEST_JAVA:
            return Path(found)
    return from_conda_forge("java", "openjdk 21.*") / "lib/jvm/bin/java"


def postgres_bin_dir(version: int | None = None) -> Path:
    """The folder of `postgres` and `initdb`: of this major version, or of any that will do."""
    if chosen := os.environ.get("RUNMETER_POSTGRES_BIN"):
        if _major_version(Path(chosen, "postgres")) < OLDEST_POSTGRES:
            raise InvalidSettings(
                f"RUNMETER_POSTGRES_BIN: {chosen} holds no PostgreSQL {OLDEST_POSTGRES} or later."
            )
        return Path(chosen).absolute()
    for folder in _installed_postgres():
        found = _major_version(folder / "postgres")
        if found == version or (version is None and found >= OLDEST_POSTGRES):
            return folder
    version = version or 18
    return from_conda_forge(f"postgresql-{version}", f"postgresql {version}.*") / "bin"


def kafka_jars() -> Path:
    return jars_of("kafka", Path(__file__).with_name("kafka-pom.xml"))


def jars_of(name: str, pom: Path) -> Path:
    def fetch(folder: Path) -> None:
        mvn = Path(shutil.which("mvn") or from_conda_forge("maven", "maven 3.*") / "bin/mvn")
        log.info("Fetching the jars of %s with Maven into %s (once)", name, folder)
        folder.mkdir()
        ours = java().is_relative_to(cache_dir())
        options = maven.trust_as_this_machine_does(java(), folder) if ours else ""
        maven.fetch_jars(mvn, _java_home(), pom, folder, java_options=options)

    edition = hashlib.sha256(pom.read_bytes()).hexdigest()[:8]
    return _cached(f"{name}-{edition}", fetch) / "jars"


def _java_home() -> Path:
    """Java is asked, because the program on the PATH may be only a launcher."""
    settings = _output(java(), "-XshowSettings:properties", "-version")
    return Path(re.findall(r"java\.home = (.*)", settings)[0])


def _installed_postgres() -> Iterator[Path]:
    on_path = shutil.which("initdb")
    folders = [Path(on_path).resolve().parent] if on_path else []
    for pattern in _POSTGRES_FOLDERS:
        folders += sorted(Path("/").glob(pattern), reverse=True)
    for folder in folders:
        if os.geteuid() != 0 or all(above.stat().st_mode & 0o001 for above in folder.parents):
            yield folder


def _major_version(program: Path) -> int:
    """0 for a program that is absent or does not run."""
    version = re.search(
        r"^(?:openjdk|java|postgres \(PostgreSQL\)) (\d+)", _output(program, "--version"), re.M
    )
    return int(version[1]) if version else 0


def _output(*command: str | Path) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except OSError:
        return ""
    return done.stdout + done.stderr


def from_conda_forge(name: str, spec: str) -> Path:
    def fetch(prefix: Path) -> None:
        log.info("Installing %s from conda-forge into %s (once)", name, prefix)
        command = [sys.executable, "-P", "-m", "runmeter.local.conda", spec, str(prefix)]
        # Whatever root's umask, PostgreSQL's account has to read these files.
        Process(f"Installing {name} from conda-forge", command, umask=0o022).wait()

    return _cached(name, fetch)


def _cached(name: str, fetch: Callable[[Path], None]) -> Path:
    """Fetch into a folder of the cache once, even if interrupted or run twice at the same time."""
    folder = cache_dir() / name
    complete = folder / ".complete"
    if not complete.exists():
        cache_dir().mkdir(parents=True, exist_ok=True)
        cache_dir().chmod(0o755)
        with FileLock(cache_dir() / f"{name}.lock"):
            if not complete.exists():
                shutil.rmtree(folder, ignore_errors=True)
                fetch(folder)
                complete.touch()
    return folder
