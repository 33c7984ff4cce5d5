"""The arms differ in order alone, and the measured functions are new and defeat a bag of tokens."""

import re
from collections import Counter
from functools import cache

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from driftloop_server.experiments.probes.features import bags_of_tokens
from driftloop_server.tasks.generator.drawing import pipeline_tasks
from driftloop_server.tasks.generator.pipelines import PIPELINE_OPERATIONS
from driftloop_server.tasks.generator.splits import Split
from driftloop_server.training.cause import corpus
from driftloop_server.training.cause.design import CauseDesign
from driftloop_server.training.cause.held_out import held_out_items
from driftloop_server.training.cause.readout import readout_scores

ARMS = {arm.name: arm for arm in CauseDesign(arms="0,5,50,50,95,100,mismatched,scrambled").all_arms}
ITEMS = held_out_items(400, seed=3)
NAMES = {
    o.expression.format(a="numbers", k=k): o.name
    for o in PIPELINE_OPERATIONS
    for k in o.parameters or [None]
}


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    with threadpool_limits(limits=1):
        yield


@cache
def batches(arm, seed=3, steps=12):
    return [corpus.make_batch(ARMS[arm], seed, step, 4096) for step in range(steps)]


def parts_of(arm, **options):
    """Reads each document back from its tokens, as a text and a program in their order."""
    documents = [document for batch in batches(arm, **options) for document in batch]
    return [part.split("\n\n") for part in corpus.tokenizer().decode_batch(documents)]


def is_code(part):
    return part.startswith("def ")


def operations_in(code):
    """Tells the operations from the code alone, whatever their order and numbers."""
    steps = [re.sub(r"^ *(numbers =|return) ", "", line) for line in code.splitlines()[1:]]
    return frozenset(NAMES[step] for step in steps)


@pytest.mark.parametrize("arm", ["5", "50", "95", "100"])
def test_an_arm_has_the_same_documents_and_its_own_share_with_the_code_first(arm):
    documents = parts_of(arm)
    assert list(map(sorted, documents)) == list(map(sorted, parts_of("0")))
    code_first = [is_code(parts[0]) for parts in documents if len(parts) == 2]
    assert np.mean(code_first) == pytest.approx(int(arm) / 100, abs=0.045 * (arm != "100"))
    assert any(code_first)


def test_no_pair_of_the_first_arm_has_its_code_first_and_a_fifth_of_documents_stand_alone():
    kinds = Counter(tuple(map(is_code, parts)) for parts in parts_of("0"))
    shares = {kind: count / kinds.total() for kind, count in kinds.items()}
    assert shares == pytest.approx({(False, True): 0.8, (False,): 0.1, (True,): 0.1}, abs=0.04)


def test_every_step_has_the_same_tokens_in_every_arm_and_others_in_another_seed():
    def tokens(arm, seed=3):
        return [Counter(t for each in batch for t in each) for batch in batches(arm, seed, 2)]

    assert all(tokens(arm) == tokens("0") for arm in ARMS)
    assert tokens("0", seed=4) != tokens("0")
    assert batches("50", steps=1) != batches("50_2", steps=1)


def test_the_controls_break_the_pairs_and_the_code():
    def pairs(arm):
        return {frozenset(parts) for parts in parts_of(arm, steps=2) if len(parts) == 2}

    assert len(pairs("mismatched-50") & pairs("50")) < 0.05 * len(pairs("50"))
    whole, scrambled = ({p for pair in pairs(arm) for p in pair} for arm in ("50", "scrambled-50"))
    assert whole & scrambled == {part for part in whole if not is_code(part)}


def test_a_document_has_the_tokens_that_its_words_would_get_as_a_prompt():
    for document in batches("50", steps=1)[0]:
        assert corpus.tokenizer().encode(corpus.tokenizer().decode(document)).ids == document[:-1]


@pytest.mark.thorough
def test_no_measured_function_occurs_in_training():
    trained = {part for parts in parts_of("0", steps=40) for part in parts if is_code(part)}
    compositions = set(map(operations_in, trained))
    assert len(compositions) > 300
    assert not compositions & {operations_in(item.function.code) for item in ITEMS}

    def codes(split):
        return {task.code for task in pipeline_tasks(30, 3, 3, split=split)}

    assert not trained & codes(Split.HELD_OUT)
    assert trained & codes(Split.TRAINING)


@pytest.mark.parametrize("source", ["text", "code"])
def test_a_bag_of_tokens_is_at_chance(source):
    passages = [getattr(item.function, source) for item in ITEMS]
    assert len(set(passages[:4])) == 4
    bags = bags_of_tokens(passages)[:, None]
    assert readout_scores(ITEMS, bags) == {"order": 0.5, "binding": 0.5}


@pytest.mark.parametrize(("planted", "other"), [("order", "binding"), ("binding", "order")])
def test_the_readout_finds_what_is_planted_and_nothing_else(planted, other):
    names = sorted({name for item in ITEMS for name in item.labels(planted)})
    states = np.array([[[name in item.labels(planted) for name in names]] for item in ITEMS])
    scores = readout_scores(ITEMS, states)
    assert scores[planted] > 0.95
    assert scores[other] == 0.5


def test_the_readout_learns_nothing_from_noise_that_it_could_memorise():
    noise = np.random.default_rng(0).normal(size=(len(ITEMS), 1, 400))
    assert readout_scores(ITEMS, noise) == pytest.approx({"order": 0.5, "binding": 0.5}, abs=0.07)
