"""The alert rules and the dashboard's queries, as promtool judges them."""

import json
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from tests.system.install.installation import run_cases

RULES = Path("docs/prometheus-alerts.yml")
DASHBOARD = Path("docs/grafana-dashboard.json")
CASES = Path(__file__).with_name("cases.yml")


class AlertsTest(unittest.TestCase):
    def promtool(self, *words: str | Path) -> None:
        program = os.environ["BRAID_TEST_PROMTOOL"]
        self.assertTrue(os.access(program, os.X_OK), f"{program} is missing; tests/run provides it")
        result = subprocess.run([program, *words], capture_output=True, text=True, check=False)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)

    def test_alerts_fire_on_faults_and_on_nothing_else(self) -> None:
        self.promtool("test", "rules", CASES)

    def test_every_alert_has_a_case_and_says_what_to_do(self) -> None:
        alerts = dict(re.findall(r"- alert: (\w+)\n((?:.+\n)+)", RULES.read_text()))
        self.assertEqual(set(re.findall(r"alertname(?:=\"|: )(\w+)", CASES.read_text())), set(alerts))
        for name, text in alerts.items():
            self.assertIn("`braid report`", text.partition("summary:")[2], name)

    def test_the_dashboards_queries_are_valid_and_follow_the_chosen_job(self) -> None:
        panels = json.loads(DASHBOARD.read_text())["panels"]
        queries = [target["expr"] for panel in panels for target in panel["targets"]]
        self.assertEqual([query for query in queries if 'braid_job=~"$braid_job"' not in query], [])
        rules = [
            {"record": f"query{number}", "expr": query.replace("$__rate_interval", "1m")}
            for number, query in enumerate(queries)
        ]
        with tempfile.NamedTemporaryFile("w") as file:
            json.dump({"groups": [{"name": "dashboard", "rules": rules}]}, file)
            file.flush()
            self.promtool("check", "rules", file.name)


if __name__ == "__main__":
    sys.exit(run_cases(AlertsTest))
