"""What the Dockerfile builds, as a folder: its own install command, on its own build context."""

import json
import re
import shutil
import sys
from pathlib import Path

from runmeter.local.process import Process
from tests.deploy.manual import ROOT
from tests.deploy.programs import output_of

_PREFIX = "/opt/runmeter"


class Image:
    def __init__(self, folder):
        self._folder = folder
        self.prefix = folder / "runmeter"
        text = (ROOT / "deploy/Dockerfile").read_text().replace("\\\n", " ")
        self._steps = dict(
            re.findall(r"^([A-Z]+) (.*)", text.replace(_PREFIX, str(self.prefix)), re.M)
        )
        script = self._steps["RUN"].replace("python -m", f"{sys.executable} -m")
        output_of("/bin/sh", "-ec", f"{script} --no-compile", cwd=self._context())

    def run(self, name, arguments, environment):
        """Start a container's process, in an empty folder that stands for its file system."""
        root = self._folder / "root"
        root.mkdir(exist_ok=True)
        own = dict(pair.split("=", 1) for pair in self._steps["ENV"].split())
        own |= {"PATH": own["PATH"].removesuffix(":$PATH"), "HOME": root, "TMPDIR": root}
        command = [*json.loads(self._steps["ENTRYPOINT"]), *arguments]
        log_path = self._folder / f"{name}.log"
        return Process(name, command, log_path=log_path, cwd=root, env=own | environment)

    def files_written(self):
        return list((self._folder / "root").iterdir())

    def _context(self):
        lines = (ROOT / ".dockerignore").read_text().splitlines()
        litter = shutil.ignore_patterns(*(line[3:] for line in lines if line.startswith("**/")))
        context = self._folder / "context"
        context.mkdir()
        for path in (Path(line[1:]) for line in lines if line.startswith("!")):
            if (ROOT / path).is_dir():
                shutil.copytree(ROOT / path, context / path, symlinks=True, ignore=litter)
            else:
                shutil.copy(ROOT / path, context)
        return context
