import json
import os
import subprocess
import sys

from folders import ROOT
from processes import serving

CONFIG = ROOT / "clients/promptfoo/promptfooconfig.yaml"


def test_the_example_passes_the_easy_task_and_fails_the_one_that_loses_order(
    loopback_only, tmp_path
):
    with serving() as server:
        variables = {"DRIFTLOOP_SERVER": server.address, "PROMPTFOO_PYTHON": sys.executable}
        variables |= {"PROMPTFOO_CONFIG_DIR": str(tmp_path), "PROMPTFOO_DISABLE_TELEMETRY": "1"}
        variables |= {"PROMPTFOO_DISABLE_UPDATE": "1"}
        command = [
            "promptfoo",
            "eval",
            "--config",
            CONFIG,
            "--output",
            out := tmp_path / "out.json",
        ]
        finished = subprocess.run(command, env=os.environ | variables)
    results = sorted(
        json.loads(out.read_text())["results"]["results"], key=lambda result: result["testIdx"]
    )
    assert (finished.returncode, [result["success"] for result in results]) == (100, [True, False])
    for each in results:
        assert each["response"]["output"].startswith("def func(")
        assert each["response"]["metadata"]["chain"]["passed"][-1] == each["success"]
    assert "expected [3, 1, 2]" in results[1]["gradingResult"]["reason"]
