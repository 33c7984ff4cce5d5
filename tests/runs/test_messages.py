"""A task, a step and a chain each come back from their message, and its JSON, as they were."""

from dataclasses import fields

from google.protobuf import json_format
from hypothesis import given
from hypothesis import strategies as st

from driftloop_server.core.backend import Exchange, Prompt, Reply
from driftloop_server.core.language import Unusable
from driftloop_server.core.task import Location, Task, Test, TestStrength
from driftloop_server.experiments.cycle.chain import Orbit, Step
from driftloop_server.experiments.cycle.events import event_message, read_step
from driftloop_server.experiments.cycle.scoring import Chain, Loss, Score, ScoredStep
from driftloop_server.runs.conversion import from_message
from driftloop_server.runs.ids import ChainId, Modality, Route
from driftloop_server.runs.records import task_message
from processes import to_json

TEXT, COUNT, SHARE = st.text(max_size=8), st.integers(0, 2**32 - 1), st.floats(0, 1)
MODALITY, FAILURE = st.sampled_from(Modality), st.sampled_from(Unusable)
SHARES, FLAGS, COUNTS = (st.lists(kind, max_size=3) for kind in (SHARE, st.booleans(), COUNT))
TEXTS = st.lists(TEXT, max_size=2).map(tuple)


def every_field(kind, *strategies):
    """Fails if the class has gained a field, so that none can be left out of these tests."""
    names = [field.name for field in fields(kind)]
    return st.builds(kind, **dict(zip(names, strategies, strict=True)))


CHAIN_IDS = every_field(ChainId, TEXT, MODALITY, COUNT, st.sampled_from(Route))
CHAINS = every_field(
    Chain,
    *(CHAIN_IDS, SHARES, SHARES, FLAGS, SHARES, SHARES, FLAGS, SHARES, COUNTS, COUNTS, COUNTS),
    COUNT,
    st.lists(every_field(Loss, TEXT, COUNT, COUNT, COUNT), max_size=2),
    st.none() | every_field(Orbit, COUNT, COUNT),
    st.none() | FAILURE,
    *[st.just(0)] * 3,  # `last_step`, `first_closed` and `first_quote` are in no message
    *[st.just(())] * 2,  # nor are `fixed_texts` and `fixed_programs`
)
PROMPTS = every_field(Prompt, TEXT, TEXT, TEXTS)
EXCHANGES = st.none() | every_field(Exchange, TEXT, TEXT, TEXT, TEXTS, TEXT, TEXT, SHARE, COUNT)
REPLIES = every_field(
    Reply,
    *(TEXT, st.booleans(), COUNT, COUNT, st.booleans(), TEXT, TEXT, TEXT, COUNT, EXCHANGES),
    st.booleans(),
)
STEPS = st.one_of(
    every_field(Step, COUNT, MODALITY, TEXT, st.none(), st.none(), st.none(), TEXT),
    every_field(Step, COUNT, MODALITY, TEXT, st.none(), PROMPTS, REPLIES, TEXT),
    every_field(Step, COUNT, MODALITY, st.just(""), FAILURE, PROMPTS, REPLIES, st.just("")),
)
TESTS = st.lists(
    every_field(Test, TEXT, st.none() | TEXT, TEXT, st.booleans(), TEXT, TEXT), max_size=2
)
TASKS = every_field(
    Task,
    *(TEXT, TEXT, TEXT, TEXT, TESTS.map(tuple), TEXT, SHARE, TEXT, TEXT, TEXTS),
    st.sampled_from(["python", "cpp"]),
    st.none() | every_field(Location, TEXT, COUNT),
    st.none() | every_field(TestStrength, SHARE, SHARE, COUNT, st.booleans()),
    *(TEXT, TEXTS),
    *(st.none(), st.none()),  # only a file has an official prompt and test
    st.booleans(),
)


def through_a_run_file(message):
    return json_format.Parse(to_json(message), type(message)())


@given(CHAINS)
def test_a_finished_chain_loses_nothing(chain):
    assert from_message(Chain, through_a_run_file(event_message(chain).chain_finished)) == chain


@given(CHAIN_IDS, STEPS)
def test_a_step_loses_nothing(chain_id, step):
    message = through_a_run_file(event_message(ScoredStep(chain_id, step, Score(), None)).step)
    assert (from_message(ChainId, message), read_step(message)) == (chain_id, step)


@given(TASKS)
def test_a_task_loses_nothing(task):
    assert from_message(Task, through_a_run_file(task_message(task))) == task
