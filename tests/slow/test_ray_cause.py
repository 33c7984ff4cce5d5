"""`driftloop cause` on a Ray cluster of one node, on this machine."""

import os

from ray.cluster_utils import Cluster

from processes import json_from, spawned

TINY = "cause", "--arms=0,100", "--seeds=1", "--tokens=4096", "--functions=100", "--tasks=0"


def last_error(*arguments):
    """Ray itself first warns that it has no network."""
    finished = spawned(*arguments)
    assert (finished.returncode, "Traceback" in finished.stderr) == (1, False)
    return finished.stderr.splitlines()[-1]


def test_ray_gives_the_figures_of_one_process_and_passes_errors_on(loopback_only, tmp_path):
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    node = {"num_cpus": 1, "object_store_memory": 100 << 20, "node_ip_address": "127.0.0.1"}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    on_ray = *TINY, "--ray", cluster.address, "--out"
    try:
        result = json_from(*on_ray, tmp_path / "ray", run=spawned)
        assert "has a GPU" in last_error(*on_ray, tmp_path / "gpu", "--device=cuda")
        (tmp_path / "gpu/seed-0/0/checkpoint.pt").write_text("not one")
        assert "is damaged" in last_error(*on_ray, tmp_path / "gpu")
    finally:
        cluster.shutdown()
    assert result == json_from(*TINY, "--workers=1", "--out", tmp_path / "here")
