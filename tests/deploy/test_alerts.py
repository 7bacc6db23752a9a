"""Prometheus itself evaluates each alert, and the autoscaler's query, on made-up series."""

import shutil

import pytest
import yaml

SEND = 'job="fanfold", namespace="fanfold", component="send"'
# An hour, with a value a minute.
ZERO, ONE, RISING = "0+0x60", "1+0x60", "0+600x60"
HEALTHY = {
    "up": ONE,
    "fanfold_ready": ONE,
    'fanfold_backlog service="send"': "5000+0x60",
    'fanfold_records_total outcome="completed"': RISING,
    'fanfold_records_total outcome="failed"': "0+1x60",
    'fanfold_records_total outcome="unknown"': ZERO,
    'fanfold_call_seconds_bucket call="deliver", le="10.0"': RISING,
    'fanfold_call_seconds_bucket call="deliver", le="30.0"': RISING,
    'fanfold_call_seconds_bucket call="deliver", le="+Inf"': RISING,
    'fanfold_call_seconds_sum call="deliver"': "0+3000x60",
    'fanfold_call_seconds_sum call="lookup"': RISING,
    "fanfold_outbox_age_seconds": ZERO,
    "fanfold_paused_runs": ZERO,
    "fanfold_recoveries_total": ZERO,
    "fanfold_parked_instances": ZERO,
    "fanfold_dead_letters": ZERO,
}
NOTHING_ENDS = {name: ZERO for name in HEALTHY if name.startswith("fanfold_records_total")}
CASES = [
    (None, {}),
    (None, NOTHING_ENDS | {'fanfold_backlog service="send"': ZERO}),
    ("ServiceDown", {"fanfold_ready": ZERO}),
    ("ServiceDown", {"fanfold_ready": "1+0x30 stale", "up": "1+0x30 stale"}),
    ("OutboxStuck", {"fanfold_outbox_age_seconds": "0+60x60"}),
    ("SendingStalled", NOTHING_ENDS),
    ("RunPaused", NOTHING_ENDS | {"fanfold_paused_runs": ONE}),
    ("UnknownOutcomes", {'fanfold_records_total outcome="unknown"': "0+0x50 1+0x9"}),
    ("RecordsFailing", {'fanfold_records_total outcome="failed"': "0+60x60"}),
    ("SlowCalls", {'fanfold_call_seconds_bucket call="deliver", le="10.0"': "0+500x60"}),
    ("ReplicaLost", {"fanfold_recoveries_total": "0+0x55 7+0x4"}),
    ("InstancesParked", {"fanfold_parked_instances": ONE}),
    ("DeadLetters", {"fanfold_dead_letters": ONE}),
]


@pytest.fixture
def objects(rendered):
    return rendered("overlays/production")


@pytest.fixture
def evaluate(tool, objects, tmp_path):
    if not (promtool := shutil.which("promtool")):
        pytest.skip("promtool is not installed.")

    def check(changes, query, *samples):
        series = [
            {"series": f"{name}{{{SEND}, {labels}}}", "values": values}
            for key, values in (HEALTHY | changes).items()
            for name, _, labels in [key.partition(" ")]
        ]
        expected = {"expr": query, "eval_time": "1h", "exp_samples": list(samples)}
        test = {"interval": "1m", "input_series": series, "promql_expr_test": [expected]}
        rules = objects["PrometheusRule", "fanfold"]["spec"]
        (tmp_path / "rules").write_text(yaml.dump(rules))
        (tmp_path / "test").write_text(yaml.dump({"rule_files": ["rules"], "tests": [test]}))
        return tool(promtool, "test", "rules", tmp_path / "test")

    return check


@pytest.mark.parametrize(("alert", "changes"), CASES)
def test_a_fault_fires_its_alert_and_no_other(evaluate, alert, changes):
    firing = [{"labels": f'{{alertname="Fanfold{alert}"}}', "value": 1}] if alert else []
    assert "SUCCESS" in evaluate(
        changes, 'sum by (alertname) (ALERTS{alertstate="firing"})', *firing
    )


def test_each_alert_has_a_case(objects):
    [group] = objects["PrometheusRule", "fanfold"]["spec"]["groups"]
    assert {it["alert"] for it in group["rules"]} == {f"Fanfold{it}" for it, _ in CASES if it}


def test_the_autoscaler_sees_the_open_calls_of_the_busiest_kind(evaluate, objects):
    scaled = objects["ScaledObject", "fanfold-send"]["spec"]
    query = scaled["triggers"][0]["metadata"]["query"].replace("[1m]", "[2m]")
    assert "SUCCESS" in evaluate({}, query, {"labels": "{}", "value": 50})
    assert "replicas" not in objects["Deployment", scaled["scaleTargetRef"]["name"]]["spec"]
