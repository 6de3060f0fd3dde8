"""How each peer is installed, started and asked what it has stored."""

import logging
import os
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import platformdirs
from filelock import FileLock

from benchmarks.lab import python
from benchmarks.spans import GEN_AI, OPEN_INFERENCE, Convention

log = logging.getLogger(__name__)


class Peer(NamedTuple):
    """`command` and `env` may name {port}, {folder} and {database}, a URL without its scheme."""

    name: str
    requirements: tuple[str, ...]
    command: tuple[str, ...]
    env: dict[str, str]
    health_path: str
    headers: dict[str, str]
    convention: Convention
    # Runs, model calls, input tokens and output tokens. Cost is at its own prices: not compared.
    totals_sql: str
    # About twenty seconds of work.
    runs: int

    @property
    def home(self) -> Path:
        edition = sha256(" ".join(self.requirements).encode()).hexdigest()[:8]
        return platformdirs.user_cache_path("runmeter") / f"{self.name.lower()}-{edition}"

    def install(self) -> None:
        """Make its virtual environment, once."""
        self.home.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.home.with_suffix(".lock")):
            complete = self.home / ".complete"
            if not complete.exists():
                log.info("Installing %s into %s (once)", self.name, self.home)
                python("-m", "venv", "--clear", "--without-pip", str(self.home))
                target = f"--python={self.home / 'bin/python'}"
                python("-m", "pip", target, "install", *self.requirements)
                complete.touch()


MLFLOW = Peer(
    name="MLflow",
    requirements=("mlflow==3.19.0", "psycopg2-binary==2.9.13"),
    command=(
        *("mlflow", "server", "--host=127.0.0.1", "--port={port}", f"--workers={os.cpu_count()}"),
        "--backend-store-uri=postgresql+psycopg2://{database}",
    ),
    env={
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_MODEL_CATALOG_URI": "",
        # Its job runners would only take CPU from ingest.
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    },
    health_path="/health",
    headers={"x-mlflow-experiment-id": "0"},
    convention=GEN_AI,
    totals_sql="""
        SELECT count(*), (SELECT count(*) FROM spans WHERE type = 'CHAT_MODEL'),
            sum(input_tokens), sum(output_tokens)
        FROM trace_info""",
    runs=2000,
)

PHOENIX = Peer(
    name="Phoenix",
    requirements=("arize-phoenix[pg]==20.26.1", "opentelemetry-sdk==1.44.0"),
    command=("phoenix", "serve"),
    env={
        "PHOENIX_HOST": "127.0.0.1",
        "PHOENIX_PORT": "{port}",
        "PHOENIX_SQL_DATABASE_URL": "postgresql://{database}",
        "PHOENIX_WORKING_DIR": "{folder}",
        "PHOENIX_TELEMETRY_ENABLED": "false",
        "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
        "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    },
    health_path="/healthz",
    headers={},
    convention=OPEN_INFERENCE,
    totals_sql="""
        SELECT (SELECT count(*) FROM traces), count(*),
            sum(llm_token_count_prompt), sum(llm_token_count_completion)
        FROM spans WHERE span_kind = 'LLM'""",
    runs=600,
)

PEERS = {peer.name: peer for peer in (MLFLOW, PHOENIX)}
