import pytest

from runmeter import Meter
from runmeter.producers import faults, outlet
from tests.producer.support import Recorder


@pytest.fixture(autouse=True)
def fresh_warnings():
    faults._quiet_until.clear()


@pytest.fixture
def sent(monkeypatch):
    """Where meters send instead of Kafka, for tests of what they say rather than how."""
    recorder = Recorder()
    monkeypatch.setattr(outlet, "destination_for", lambda _: recorder)
    return recorder


@pytest.fixture
def new_meter(sent):
    meters = []

    def new(**options):
        meters.append(Meter("kafka://recorder", **options))
        return meters[-1]

    yield new
    sent.away = False
    for meter in meters:
        meter.close()


@pytest.fixture
def meter(new_meter):
    return new_meter(service="tests")
