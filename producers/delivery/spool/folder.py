"""Where the spool is, whether it can be trusted, and how much room it has."""

import errno
import os
import stat
import sys
import time
from contextlib import suppress
from pathlib import Path

from runmeter.producers.delivery.spool.address import address_of
from runmeter.producers.delivery.spool.file import SUFFIX, Header, SpoolFile, is_private
from runmeter.settings import Settings

_BLOCK_BYTES = 4096
# This part of the bound is kept for producers' last records, which say what the others lost.
_RESERVED_SHARE = 1 / 32
# A measure of the folder is used again for this many times as long as it took.
_MEASURE_REUSE = 20


class SpoolFull(OSError):
    """The spool has reached RUNMETER_SPOOL_BYTES."""


class Spool:
    """One destination's part of the spool. Making one touches no file."""

    def __init__(self, settings: Settings) -> None:
        self.limit_bytes = settings.spool_bytes
        self.address = address_of(settings)
        self._roots = spool_roots(settings) if self.limit_bytes else []
        self._used_bytes = 0
        self._measure_at = 0.0

    def create(self, producer_id: str) -> SpoolFile:
        """A new file in the first folder that takes one."""
        header = Header(producer_id, *self.address)
        failures = []
        for root in self._roots:
            try:
                root.mkdir(0o700, parents=True, exist_ok=True)
                if self._is_trusted(root):
                    self._folder_in(root).mkdir(0o700, exist_ok=True)
                if not self._is_trusted(root):
                    raise PermissionError(errno.EPERM, "Another user owns it or can write to it")
                return SpoolFile.create(self._folder_in(root), header)
            except OSError as error:
                failures.append(f"{root}: {error.strerror}")
        raise OSError(None, "; ".join(failures))

    def obstacle(self) -> str | None:
        """Why no file could be made, as far as that shows without writing."""
        if any(self._is_trusted(root) and _can_write(root) for root in self._roots):
            return None
        if not self._roots:
            return "Windows has no spool"
        return f"{' and '.join(map(str, self._roots))}: not writable, or not private"

    def reserve(self, size_bytes: int, *, last_record: bool) -> None:
        """Raise SpoolFull unless that much more fits, with all destinations' files counted."""
        if (now := time.monotonic()) >= self._measure_at:
            self._used_bytes = sum(map(_bytes_under, self._roots))
            self._measure_at = now + _MEASURE_REUSE * (time.monotonic() - now)
        limit_bytes = self.limit_bytes * (1 if last_record else 1 - _RESERVED_SHARE)
        if self._used_bytes + size_bytes > limit_bytes:
            raise SpoolFull
        self._used_bytes += size_bytes

    def files(self) -> list[Path]:
        """This destination's files. Producers' ids sort by time, so the oldest come first."""
        folders = (self._folder_in(root) for root in self._roots if self._is_trusted(root))
        return [path for folder in folders for path in entries(folder)]

    def _folder_in(self, root: Path) -> Path:
        """Users who share a volume each have their own."""
        return root / f"{self.address.digest}-{os.geteuid()}"

    def _is_trusted(self, root: Path) -> bool:
        """A volume's root is open to all, as is /tmp, so what we make in them must be ours."""
        ours = [root] if root == _temporary_root() else []
        return all(map(_is_private_or_absent, [*ours, self._folder_in(root)]))


def spool_roots(settings: Settings) -> list[Path]:
    """The folders to write to, best first. The second is for hosts with a read-only home."""
    if sys.platform == "win32":
        return []
    if settings.spool_dir:
        return [settings.spool_dir]
    home = os.environ.get("HOME")
    state = os.environ.get("XDG_STATE_HOME") or (home and f"{home}/.local/state") or ""
    in_home = [Path(state, "runmeter", "spool")] if state.startswith("/") else []
    return [*in_home, _temporary_root()]


def entries(folder: Path) -> list[Path]:
    """Empty if the folder is missing or unreadable."""
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []


def _temporary_root() -> Path:
    # `tempfile` would write a file to find its folder.
    return Path(os.environ.get("TMPDIR") or "/tmp", f"runmeter-spool-{os.geteuid()}")


def _is_private_or_absent(folder: Path) -> bool:
    try:
        status = folder.lstat()
    except OSError:
        return True
    return stat.S_ISDIR(status.st_mode) and is_private(status)


def _can_write(folder: Path) -> bool:
    for path in (folder, *folder.parents):
        if os.access(path, os.F_OK):
            return path.is_dir() and os.access(path, os.W_OK | os.X_OK)
    return False


def _bytes_under(root: Path) -> int:
    total = 0
    for folder in entries(root):
        with suppress(OSError), os.scandir(folder) as files:
            for file in files:
                if file.name.endswith(SUFFIX):
                    with suppress(OSError):
                        total += max(file.stat(follow_symlinks=False).st_size, _BLOCK_BYTES)
    return total
