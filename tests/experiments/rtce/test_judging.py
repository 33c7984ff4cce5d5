import json
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from driftloop_server.experiments.rtce.answers import published_answer, strict_answer
from driftloop_server.experiments.rtce.codecs import ae
from driftloop_server.experiments.rtce.items import FOUR_TASKS, Codec, Item, RtceTask, Rule
from driftloop_server.experiments.rtce.judge import judge

RIGHT, WRONG, NONE, CUT = "passed", "wrong_value", "no_answer", "truncated"
LONG = "the quick brown fox jumps over the lazy dog"
VALUES = st.recursive(
    st.text() | st.text("{}[]\"'\\\n") | st.integers(),
    lambda members: st.lists(members) | st.dictionaries(st.text(), members),
    max_leaves=8,
)
NOISE = st.lists(
    st.sampled_from(["[ANSWER]", "[/ANSWER]", '{"output":', "'output':", "1e999", "1/0", "0.5"])
    | st.text("{}[](),\"'\\-.1a\n\0\ud800", max_size=4)
).map("".join)


def block(source):
    return f'[ANSWER]{{"output": {source}}}[/ANSWER]'


def verdicts(codec, task, text, reply, truncated=None):
    return [
        judge(Item(Codec(codec), text, r), RtceTask(task), reply, truncated).status for r in Rule
    ]


def after_three_symbols(text):
    counts = ae.counts_of(text)
    low, width, total = 0, 1, len(text) + 1
    for symbol in text[:3]:
        low, width = (
            low + width * ae.starts_of(counts)[symbol] / total,
            width * counts[symbol] / total,
        )
    return low + width / 2


def digits_of(text, count):
    return f"0.{int(Fraction(ae.encode(text)) * 10**count):0{count}}"


@pytest.mark.parametrize(
    ("codec", "task", "text", "source", "strict", "published"),
    [
        ("rle", "output", "aab", '[["a", 2], ["b", 1]]', RIGHT, RIGHT),
        ("rle", "output", "aab", "[('a', 2), ('b', 1.0),]", RIGHT, RIGHT),
        ("rle", "output", "aab", '[["aab", 1]]', WRONG, RIGHT),
        ("rle", "output_inverted", "aab", '[["a", 1], ["a", 1], ["b", 1]]', WRONG, RIGHT),
        ("rle", "output", "aab", '[["a", 2], ["b", 1], ["c", 0]]', WRONG, WRONG),
        ("rle", "output", "aab", '[["a", 2], ["b", true]]', WRONG, WRONG),
        ("rle", "output", "aab", '[["a", 99999999999999999]]', WRONG, WRONG),
        ("rle", "output", "aab", '[["a", 1e999999999]]', WRONG, WRONG),
        ("rle", "output", "", "[]", RIGHT, RIGHT),
        ("rle", "input", "", '""', RIGHT, RIGHT),
        ("lzw", "output", "aaa", "[97, 256]", RIGHT, RIGHT),
        ("lzw", "output", "aaa", '"[97, 256]"', WRONG, RIGHT),
        ("lzw", "output", "aaa", "[97, 97, 97]", WRONG, WRONG),
        ("lzw", "output", "aaa", "[97, 256.5]", WRONG, WRONG),
        ("lzw", "output", "aaa", "[97, 128 * 2]", NONE, NONE),
        ("lzw", "output", "aaa", "null", NONE, NONE),
        ("lzw", "input", "a b", '"a  b"', WRONG, WRONG),
        ("lzw", "input", "a\nb", '"a\nb"', RIGHT, RIGHT),
        ("lzw", "input", "ab", '{"return": "ab"}', WRONG, RIGHT),
        ("lzw", "input", "12", "12", WRONG, RIGHT),
        ("huffman", "output", "aaa", "[0]", RIGHT, RIGHT),
        ("huffman", "input", "aaa", '"aaa"', RIGHT, RIGHT),
        ("ae", "output", "UUUUUUUU", "0.6319081203782178", RIGHT, RIGHT),
        ("ae", "output", "UUUUUUUU", "0.62", RIGHT, WRONG),
        ("ae", "output", LONG, repr(after_three_symbols(LONG)), WRONG, RIGHT),
        ("ae", "output", LONG, digits_of(LONG, 17), WRONG, RIGHT),
        ("ae", "output", LONG, digits_of(LONG, 70), RIGHT, RIGHT),
        ("ae", "output", LONG, digits_of(LONG, 70) + ",", RIGHT, RIGHT),
        ("ae", "output", LONG, f'"{ae.encode(LONG)}"', RIGHT, RIGHT),
        ("ae", "output", "ab", "1e-999999999", WRONG, WRONG),
        ("ae", "output", "ab", '"1/0"', WRONG, WRONG),
        ("ae", "output", "ab", '"NaN"', WRONG, WRONG),
        ("ae", "input", "ab", '"abEOF"', WRONG, RIGHT),
    ],
)
def test_answers(codec, task, text, source, strict, published):
    assert verdicts(codec, task, text, block(source)) == [strict, published]


@pytest.mark.parametrize(
    ("reply", "truncated", "strict", "published"),
    [
        (block('"x"') + block('"ab"'), None, RIGHT, RIGHT),
        (block('"ab"') + block('"x"'), None, WRONG, WRONG),
        (
            'It\'s\n[answer]\n```json\n{"why": 1, "output": "ab"}\n```\n[/answer]',
            None,
            RIGHT,
            RIGHT,
        ),
        (block('"ab"') + " That is in [ANSWER] tags.", None, RIGHT, RIGHT),
        ('I don\'t know: {"output": "ab"}', None, NONE, RIGHT),
        ('[ANSWER]"ab"[/ANSWER]', None, NONE, RIGHT),
        ("[ANSWER]{{\u201cOutput\u201d: \u201cab\u201d}}[/ANSWER]", None, NONE, RIGHT),
        ("", None, NONE, NONE),
        ('[ANSWER]{"output": "a', None, CUT, CUT),
        ('[ANSWER]{"output": "a', False, NONE, NONE),
        ("<think>so", None, CUT, CUT),
        (block('"ab"') + " Wait", True, CUT, RIGHT),
        (block('"x"') + " Wait", True, CUT, CUT),
        (block("[" * 100_000), None, NONE, NONE),
        (block("(" * 100_000), None, NONE, NONE),
        (block('\\"' * 100_000), None, NONE, NONE),
    ],
    ids=lambda value: str(value)[:30],
)
def test_replies(reply, truncated, strict, published):
    assert verdicts("rle", "input", "ab", reply, truncated) == [strict, published]


def test_a_draft_in_an_unfinished_thought_is_no_answer():
    reply = "<think>Maybe " + block('"ab"') + ". No, wait"
    assert judge(Item(Codec.RLE, "ab"), RtceTask.INPUT, reply).status == CUT


def test_an_answer_is_never_evaluated(tmp_path):
    reply = block(f"open({str(tmp_path / 'made')!r}, 'w').name[:0] + 'ab'")
    assert verdicts("rle", "input", "ab", reply) == [NONE, NONE]
    assert not list(tmp_path.iterdir())


@given(VALUES, NOISE, st.sampled_from([json.dumps, repr]))
def test_any_value_is_read_back_after_any_noise(value, noise, written):
    reply = noise + block(written(value))
    assert strict_answer(reply) == published_answer(reply) == value


@given(st.decimals(0, 1, places=40))
def test_a_long_number_keeps_its_digits(number):
    assert strict_answer(f"[ANSWER]{{'é': 1,\n'output': {number:f}}}[/ANSWER]") == Decimal(number)


@given(NOISE, st.sampled_from(Codec), st.sampled_from(FOUR_TASKS))
@example(
    '"xy"', Codec.RLE, RtceTask.INPUT
)  # the noise has no letter of the text, so these come near
@example('"xyzz"', Codec.RLE, RtceTask.INPUT)
@example('"zyx"', Codec.RLE, RtceTask.INPUT)
def test_noise_is_judged_and_never_passes(noise, codec, task):
    assert RIGHT not in verdicts(codec, task, "xyz", noise) + verdicts(
        codec, task, "xyz", block(noise)
    )


@given(
    st.text(max_size=30), st.sampled_from(Codec), st.sampled_from(FOUR_TASKS), st.sampled_from(Rule)
)
def test_the_truth_passes(text, codec, task, rule):
    item = Item(codec, text, rule)
    assert judge(
        item, task, block(json.dumps(item.encoding if task.asks_encoding else text))
    ).passed
