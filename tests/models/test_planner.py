"""Which rows a pass gets."""

from hypothesis import given
from hypothesis import strategies as st

from driftloop_server.models.llama.kernels import Kernels
from driftloop_server.models.llama.planner import Offer, plan_pass

REPACKED = Kernels(block_tokens=256, row_multiple=4, tile_rows=4)
TILED = Kernels(block_tokens=256, row_multiple=4, tile_rows=16, pass_cost=16)
GPU = Kernels(pass_tokens=508, pass_cost=64, cell_cost=0)


def reply(*chances):
    return Offer([1.0, *chances], 150)


def prompt(tokens):
    return Offer([1.0] * tokens, 30)


def test_guesses_fill_rows_that_are_paid_for_and_only_likely_ones_add_a_tile():
    assert plan_pass([reply(0.01, 0.01), reply(0.1, 0.05)], REPACKED) == {0: 1, 1: 3}
    assert plan_pass([reply(0.01, 0.01), reply(*[0.9] * 6)], REPACKED) == {0: 1, 1: 7}


def test_many_replies_go_a_token_at_a_time_in_whole_tiles_and_without_doubtful_drafts():
    assert plan_pass([reply(0.5)] * 83, TILED) == dict.fromkeys(range(80), 1)


def test_likely_drafts_widen_a_block():
    assert plan_pass([reply(0.97, 0.95, 0.9)] * 32, TILED) == dict.fromkeys(range(32), 4)


def test_prompts_get_a_pass_of_their_own_once_it_is_wider_than_that_of_the_replies():
    replies = [reply()] * 79
    assert plan_pass([*replies, prompt(50)], TILED) == dict.fromkeys(range(80), 1)
    assert plan_pass([*replies, *[prompt(50)] * 4], TILED) == dict.fromkeys(range(79, 83), 48)


def test_a_gpu_takes_every_known_row_at_once():
    assert plan_pass([reply(), prompt(300), reply(0.001)], GPU) == {0: 1, 1: 300, 2: 1}


@given(
    st.lists(st.tuples(st.integers(1, 60), st.integers(0, 5), st.floats(0.01, 1)), min_size=1),
    st.integers(1, 40),
    st.sampled_from([REPACKED, TILED, GPU, Kernels(pass_tokens=28)]),
)
def test_a_pass_is_narrow_or_an_unpadded_block_and_never_empty(shapes, copies, kernels):
    offers = copies * [
        Offer([1.0] * known + [chance ** (n + 1) for n in range(guessed)], 100)
        for known, guessed, chance in shapes[:6]
    ]
    rows = plan_pass(offers, kernels)
    assert rows
    assert all(0 < count <= len(offers[index].chances) for index, count in rows.items())
    if (total := sum(rows.values())) > kernels.pass_tokens:
        [length] = set(rows.values())
        assert length <= kernels.pass_tokens
        assert kernels.padded(total) == total <= kernels.block_tokens
