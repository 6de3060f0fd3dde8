import shutil
from pathlib import Path

import pytest
import yaml

from tests.deploy import manual
from tests.deploy.manifests import one, rendered
from tests.deploy.programs import debian_program, output_of

pytestmark = pytest.mark.deploy

CASES = Path(__file__).with_name("alert_cases.yaml")


@pytest.fixture
def rules():
    return one(rendered("production", "monitoring"), "PrometheusRule")["spec"]


def test_alerts_fire_when_they_should_and_only_then(rules, tmp_path):
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rules))
    cases = shutil.copy(CASES, tmp_path)
    assert "SUCCESS" in output_of(debian_program("promtool"), "test", "rules", cases)


def test_every_alert_has_a_case_and_a_row_in_the_manual(rules):
    alerts = {rule["alert"] for group in rules["groups"] for rule in group["rules"]}
    cases = yaml.safe_load(CASES.read_text())["tests"]
    checks = [check for case in cases for check in case.get("alert_rule_test", [])]
    assert {check["alertname"] for check in checks if check["exp_alerts"]} == alerts
    assert {name.strip("`") for name, *_ in manual.table("Alert")} == alerts
