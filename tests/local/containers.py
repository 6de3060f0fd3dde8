"""The shared services in Docker, for RUNMETER_TEST_SERVICES=containers."""

from contextlib import contextmanager
from secrets import token_hex
from types import SimpleNamespace

from runmeter.local.server import HOST, free_port

POSTGRES_IMAGE = "postgres:18"
KAFKA_IMAGE = "apache/kafka:4.3.2"


def on_loopback(container, container_port, host_port):
    """`with_bind_ports` takes no address, so it would publish on every interface."""
    container.ports[str(container_port)] = (HOST, host_port)
    return container


@contextmanager
def postgres_container():
    from testcontainers.community.postgres import PostgresContainer

    password, port = token_hex(16), free_port()
    container = PostgresContainer(
        POSTGRES_IMAGE, username="runmeter", password=password, dbname="postgres", driver=None
    )

    def url_of(database):
        return f"postgresql://runmeter:{password}@{HOST}:{port}/{database}"

    with on_loopback(container, 5432, port):
        yield SimpleNamespace(url=url_of("postgres"), url_of=url_of, port=port)


@contextmanager
def kafka_container():
    from testcontainers.core.container import DockerContainer
    from testcontainers.core.wait_strategies import LogMessageWaitStrategy

    # The broker must advertise the host's port, so that is chosen before it starts.
    port = free_port()
    container = DockerContainer(KAFKA_IMAGE).with_envs(
        KAFKA_NODE_ID="1",
        KAFKA_PROCESS_ROLES="broker,controller",
        KAFKA_LISTENERS="CLIENT://:9092,INTERNAL://:9093,CONTROLLER://:9094",
        KAFKA_ADVERTISED_LISTENERS=f"CLIENT://{HOST}:{port},INTERNAL://localhost:9093",
        KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=(
            "CLIENT:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT"
        ),
        KAFKA_INTER_BROKER_LISTENER_NAME="INTERNAL",
        KAFKA_CONTROLLER_LISTENER_NAMES="CONTROLLER",
        KAFKA_CONTROLLER_QUORUM_VOTERS="1@localhost:9094",
        KAFKA_AUTO_CREATE_TOPICS_ENABLE="false",
        KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS="0",
        KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS="1",
        KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR="1",
    )
    container.waiting_for(LogMessageWaitStrategy("Kafka Server started"))
    with on_loopback(container, 9092, port):
        yield SimpleNamespace(url=f"kafka://{HOST}:{port}", servers=[f"{HOST}:{port}"])
