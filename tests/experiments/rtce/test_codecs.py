import json
import re
from fractions import Fraction
from random import Random

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from driftloop_server.experiments.rtce.codecs import ae
from driftloop_server.experiments.rtce.items import FOUR_TASKS, Codec, Item, Rule
from driftloop_server.experiments.rtce.questions import Questions

TEXTS = st.text() | st.text("abEOF\n")


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def round_trip(codec, text):
    item = Item(codec, text)
    return codec.module.decode(item.encoding, **item.side)


@pytest.mark.parametrize("codec", Codec)
def test_every_released_encoding(reference, codec):
    [released] = lines_of(reference / f"rtce/released_{codec}.jsonl")
    assert len(released["ios"]) == 250
    for each in released["ios"]:
        published, strict = (Item(codec, each["input"], rule).encoding for rule in reversed(Rule))
        if codec is Codec.AE:
            assert abs(published - each["output"]) < 1e-12
            assert abs(Fraction(strict) - Fraction(each["output"])) < 1e-12
        else:
            assert published == strict == each["output"]
        assert round_trip(codec, each["input"]) == each["input"]


def test_the_released_tables_and_which_floats_decode(reference):
    for each in lines_of(reference / "rtce/vectors_huffman.jsonl"):
        side = {"table": each["codebook"], "padding": each["padding"]}
        assert Item(Codec.HUFFMAN, each["input"]).side == side
    for each in lines_of(reference / "rtce/vectors_ae.jsonl"):
        item = Item(Codec.AE, each["input"], Rule.PUBLISHED)
        assert (item.side, item.invertible) == (
            {"counts": each["freq"]},
            each["decoder_round_trips"],
        )


@pytest.mark.parametrize("codec", Codec)
@given(text=TEXTS)
@example(text="")
@example(text="a")
@example(text="aaaaaaaaa")
@example(text="Привет, 你好 🙂🙂é\0")
def test_lossless(codec, text):
    assert round_trip(codec, text) == text


@pytest.mark.thorough
@pytest.mark.parametrize("codec", Codec)
def test_lossless_at_the_longest(codec):
    text = "".join(Random(0).choices("aaaab \né你🙂", k=10_000))
    assert round_trip(codec, text) == text


@given(st.text("abE", max_size=3), st.fractions(0, 1, max_denominator=600).filter(lambda p: p < 1))
def test_the_interval_holds_just_the_points_that_decode(text, point):
    assert ae.decodes_to(point, text) == (ae.decode(str(point), ae.counts_of(text)) == text)


@pytest.mark.parametrize("codec", Codec)
@pytest.mark.parametrize("rule", Rule)
@pytest.mark.parametrize("blind", [False, True])
def test_the_shown_source_gives_the_truth_from_the_shown_values(codec, rule, blind):
    item = Item(codec, 'aab"\né', rule)
    for task in FOUR_TASKS:
        question = Questions(blind=blind).question(item, task)
        source, name = re.search(r"```python\n(.*)```.*?`(\w+)` returns", question, re.S).groups()
        lines = (line.split(" = ") for line in question.rpartition("\n\n")[2].split("\n"))
        values = {key: json.loads(value) for key, value in lines}
        side = {key: values.pop(key) for key in item.side}
        assert [*values.values()] == [item.text if task.asks_encoding else item.encoding]
        exec(source, namespace := {"__name__": "builtins"})
        if task.shows_encoder:
            assert json.loads(json.dumps(namespace[name](item.text))) == item.encoding
        else:
            assert namespace[name](item.encoding, **side) == item.text
        named = re.search(
            r"(?i)run-length|\brle|lzw|huffman|arithmetic|(?<!\.)(en|de)code", question
        )
        assert bool(named) != blind


@pytest.mark.parametrize("codec", [Codec.HUFFMAN, Codec.AE])
def test_the_order_of_a_table_does_not_spell_the_text(codec):
    table = next(iter(Item(codec, "zebra").side.values()))
    assert list(table) == sorted(table)
