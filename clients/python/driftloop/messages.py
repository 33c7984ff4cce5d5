"""Gathers every message and enum of `driftloop.v1` under one name."""

# ruff: noqa: F403
from driftloop.v1.attempt_pb2 import *
from driftloop.v1.candidate_pb2 import *
from driftloop.v1.chain_pb2 import *
from driftloop.v1.cost_pb2 import *
from driftloop.v1.cycle_pb2 import *
from driftloop.v1.drive_pb2 import *
from driftloop.v1.event_pb2 import *
from driftloop.v1.info_pb2 import *
from driftloop.v1.inversion_pb2 import *
from driftloop.v1.losses_pb2 import *
from driftloop.v1.measure_pb2 import *
from driftloop.v1.metric_pb2 import *
from driftloop.v1.prediction_pb2 import *
from driftloop.v1.probe_pb2 import *
from driftloop.v1.probed_pb2 import *
from driftloop.v1.result_pb2 import *
from driftloop.v1.run_info_pb2 import *
from driftloop.v1.runs_pb2 import *
from driftloop.v1.sandbox_pb2 import *
from driftloop.v1.summary_pb2 import *
from driftloop.v1.sweep_pb2 import *
from driftloop.v1.task_pb2 import *
from driftloop.v1.verdict_pb2 import *
