"""Two Ray nodes of one core each, on this machine."""

import os
import signal

import psutil
import pytest
from ray.cluster_utils import Cluster

from driftloop import Client
from driftloop import messages as m
from processes import serving

SAMPLING = {"temperature": 0.7, "max_tokens": 96}
STUDY = m.RunStudyRequest(
    task_set={"limit": 8}, options={"cycles": 2, "no_cache": True, "sampling": SAMPLING}
)
PROBE = m.RunProbeRequest(limit=4)


def steps_of(events):
    """By their place, and apart from them the workers that made them."""
    steps, workers = {}, []
    for step in (event.step for event in events if event.HasField("step")):
        if step.index:
            workers.append(step.generation.worker)
            step.generation.ClearField("worker")
        assert steps.setdefault((step.task_id, step.start, step.index), step) is step
    return steps, workers


@pytest.fixture(scope="module")
def on_one_machine():
    with serving() as server, Client(server.address) as client:
        return steps_of(client.run_study(STUDY))[0], list(client.run_probe(PROBE))[1:]


@pytest.fixture(scope="module")
def cluster(loopback_only):
    os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    node = {"num_cpus": 1, "object_store_memory": 100 << 20, "node_ip_address": "127.0.0.1"}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    cluster.second = cluster.add_node(**node)
    yield cluster
    cluster.shutdown()


@pytest.fixture(scope="module")
def client(on_one_machine, cluster):
    with serving("--ray", cluster.address) as server, Client(server.address, retries=0) as client:
        yield client


def interrupted(client, interrupt):
    """Halfway through the chains."""
    finished = 0
    for event in client.run_study(STUDY):
        if event.HasField("chain_finished") and (finished := finished + 1) == 8:
            interrupt()
        yield event


def actors():
    everyone = psutil.Process().children(recursive=True)
    return [each for each in everyone if "".join(each.cmdline()).startswith("ray::_Actor")]


def test_two_nodes_give_the_steps_and_the_probes_of_one_machine(client, on_one_machine):
    steps, workers = steps_of(client.run_study(STUDY))
    assert (steps, list(client.run_probe(PROBE))[1:]) == on_one_machine
    assert len({worker.split()[-1] for worker in workers}) == 2


def test_a_killed_worker_changes_no_step_and_comes_back(client, on_one_machine):
    killed, _ = actors()
    steps, _ = steps_of(interrupted(client, lambda: killed.send_signal(signal.SIGKILL)))
    assert steps == on_one_machine[0]
    _, workers = steps_of(client.run_study(STUDY))
    assert (len(set(workers)), len(actors()), killed in actors()) == (2, 2, False)


def test_a_lost_node_changes_no_step(client, cluster, on_one_machine):
    events = interrupted(client, lambda: cluster.remove_node(cluster.second, allow_graceful=False))
    assert steps_of(events)[0] == on_one_machine[0]
