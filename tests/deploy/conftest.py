import pytest

from tests.deploy.certificates import Certificates
from tests.deploy.installation import Installation
from tests.deploy.secured_kafka import SecuredKafka


@pytest.fixture(scope="package")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def secured_kafka(tmp_path_factory, certificates):
    kafka = SecuredKafka(tmp_path_factory.mktemp("kafka"), certificates)
    kafka.start()
    yield kafka
    kafka.kill()


@pytest.fixture
def installation(postgres):
    return Installation(postgres)
