"""The processes: workers, which are restarted as a supervisor would, and agents."""

import asyncio
import json
import re
import signal
import sys
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from runmeter.local.process import Process

HERE = Path(__file__).parent
ROOT = HERE.parent.parent
RUNMETER = [sys.executable, "-m", "runmeter"]
# A worker that starts while Kafka or the topic is away says so, and exits.
_REFUSAL_TO_START = re.compile(r"(op=worker status=failed|^Error:).*(Kafka|does not exist)", re.M)


async def ended(process, timeout_s):
    """Its exit status, or None if it is still running by then."""
    for _ in range(int(timeout_s * 10)):
        if not process.running:
            break
        await asyncio.sleep(0.1)
    return process.popen.poll()


class Worker:
    """`env` is completed once its proxy listens."""

    def __init__(self, name, command, folder, complaints):
        self.name, self.env = name, {}
        self.on_duty = True
        self.process = None
        self._command, self._complaints = command, complaints
        self._log_path = folder / f"{name}.log"
        self._freezes = 0
        self._thawed_at = 0
        self._ending = False

    def supervise(self):
        if self._ending or (self.process and self.process.running):
            return
        if self.process:
            self._judge_exit()
            self.kill()
        if self.on_duty and not self._freezes:
            self.process = Process(
                self.name, self._command, log_path=self._log_path, env=self.env, cwd=ROOT
            )

    def kill(self):
        process, self.process = self.process, None
        if process:
            process.kill()

    async def terminate(self):
        process, self._ending, began = self.process, True, time.monotonic()
        try:
            if process and "status=started" in process.log():
                process.send(signal.SIGTERM)
                status = await ended(process, 15)
                disturbed = process is not self.process or self._freezes or self._thawed_at > began
                if status != 0 and not disturbed:
                    self._complaints.append(f"{self.name} answered SIGTERM with status {status}")
        finally:
            self.kill()
            self._ending = False

    @contextmanager
    def frozen(self):
        self._freezes += 1
        if self.process:
            self.process.send(signal.SIGSTOP)
        try:
            yield
        finally:
            self._freezes -= 1
            self._thawed_at = time.monotonic()
            if self.process and not self._freezes:
                self.process.send(signal.SIGCONT)

    def _judge_exit(self):
        log = self.process.log()
        cause = log.partition("op=worker status=failed")[2] or log
        if "status=started" in log or not _REFUSAL_TO_START.search(log):
            self._complaints.append(f"{self.name} ended by itself: {cause[-1500:]}")


class Agents:
    def __init__(self, folder, env, seed):
        self._folder, self._env, self._seed = folder, env, seed
        self._numbers = count(1)
        self.started = []
        self.killed = set()
        for name in ("journals", "tokens"):
            (folder / name).mkdir()

    def start(self, service, *, events_per_s, events=10**9, buffer_bytes=2**22, **options):
        name = f"{service}-{self._seed}-{next(self._numbers)}"
        options = {"skew_s": 0, "prices": None, "folder": str(self._folder), **options}
        options |= {"events_per_s": events_per_s, "events": events, "buffer_bytes": buffer_bytes}
        command = [sys.executable, "-m", "tests.chaos.agent", json.dumps({"name": name, **options})]
        agent = Process(
            name, command, log_path=self._folder / "agents.log", env=self._env, cwd=ROOT
        )
        self.started.append(agent)
        return agent

    def journal(self, agent):
        path = self._folder / "journals" / agent.name
        return path.read_bytes() if path.exists() else b""

    async def at_work(self, agent):
        while not self.journal(agent):
            agent.check()
            await asyncio.sleep(0.1)

    def kill(self, agent):
        self.killed.add(agent.name)
        agent.kill()

    async def stop(self):
        """Let them finish their turns and close."""
        for agent in self.started:
            if agent.running:
                await self.at_work(agent)
                agent.send(signal.SIGTERM)
        for agent in self.started:
            await ended(agent, 130)

    def close(self):
        for agent in self.started:
            agent.kill()
