"""Apache Kafka on loopback: one broker or several, each also a controller."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from runmeter.local import programs
from runmeter.local.process import Process
from runmeter.local.server import HOST, Server, Service, kept_port

# Quick to start and small. A benchmark wants the JVM's defaults instead.
LIGHT_JVM = ("-Xms64m", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")

_CLUSTER_ID = "cnVubWV0ZXItbG9jYWwtMQ"
_JVM = (
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd HH:mm:ss.SSS",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
)


class Broker(Server):
    """One node of a `Kafka`. Its `properties` are read at each start."""

    def __init__(
        self, folder: Path, node_id: int, jvm_options: Sequence[str], format_options: Sequence[str]
    ) -> None:
        super().__init__(folder)
        self.node_id = node_id
        self.address = f"{HOST}:{self.port}"
        self.internal_address = f"{HOST}:{kept_port(self.folder / 'internal-port')}"
        self.controller_address = f"{HOST}:{kept_port(self.folder / 'controller-port')}"
        self._jvm_options = jvm_options
        self._format_options = format_options
        listeners = f"CLIENT://{self.address},INTERNAL://{self.internal_address}"
        self.properties: dict[str, object] = {
            "node.id": node_id,
            "process.roles": "broker,controller",
            "log.dirs": "data",
            "listeners": f"{listeners},CONTROLLER://{self.controller_address}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": (
                "CLIENT:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT"
            ),
            "inter.broker.listener.name": "INTERNAL",
            "controller.listener.names": "CONTROLLER",
            "auto.create.topics.enable": "false",
            "group.initial.rebalance.delay.ms": 0,
            "offsets.topic.num.partitions": 1,
            "log.cleaner.dedupe.buffer.size": 4 * 2**20,
        }

    def _launch(self) -> Process:
        lines = (f"{name}={value}\n" for name, value in self.properties.items())
        (self.folder / "server.properties").write_text("".join(lines))
        if not (self.folder / "data/meta.properties").exists():
            arguments = ["format", "--config=server.properties", *self._format_options]
            self._java(LIGHT_JVM, "kafka.tools.StorageTool", *arguments).wait()
        return self._java(self._jvm_options, "kafka.Kafka", "server.properties")

    def _is_ready(self) -> bool:
        return "Kafka Server started" in self.process.log()

    def _java(self, jvm_options: Sequence[str], *arguments: str) -> Process:
        return Process(
            "Kafka",
            [programs.java(), *_JVM, *jvm_options, *arguments],
            log_path=self.log_path,
            cwd=self.folder,
            env={**os.environ, "CLASSPATH": str(programs.kafka_jars() / "*")},
        )


class Kafka(Service):
    """Clients use the listener CLIENT, which `properties` can secure without touching the others.

    `format_options` go to Kafka's storage tool, as `--add-scram` does.
    """

    def __init__(
        self,
        folder: Path,
        *,
        brokers: int = 1,
        properties: Mapping[str, object] | None = None,
        jvm_options: Sequence[str] = LIGHT_JVM,
        format_options: Sequence[str] = (),
    ) -> None:
        format_options = [f"--cluster-id={_CLUSTER_ID}", *format_options]
        self.brokers = [
            Broker(folder / f"broker-{node_id}", node_id, jvm_options, format_options)
            for node_id in range(1, brokers + 1)
        ]
        replicas = min(brokers, 3)
        for broker in self.brokers:
            broker.properties |= {
                "controller.quorum.voters": ",".join(
                    f"{voter.node_id}@{voter.controller_address}" for voter in self.brokers
                ),
                "default.replication.factor": replicas,
                "offsets.topic.replication.factor": replicas,
                "min.insync.replicas": max(replicas - 1, 1),
                **(properties or {}),
            }

    @property
    def servers(self) -> list[str]:
        return [broker.address for broker in self.brokers]

    @property
    def url(self) -> str:
        return "kafka://" + ",".join(self.servers)

    def launch(self) -> None:
        for broker in self.brokers:
            broker.launch()

    def start(self) -> None:
        """Start the brokers that are not running. None is ready until most of them are up."""
        try:
            self.launch()
            for broker in self.brokers:
                broker.start()
        except BaseException:
            self.kill()
            raise

    def stop(self) -> None:
        if len(self.brokers) == 1:
            self.brokers[0].stop()
        else:
            # The last brokers would wait for minutes on a quorum that is gone.
            self.kill()

    def kill(self) -> None:
        for broker in self.brokers:
            broker.kill()
