import gzip
import json
from collections import Counter

import pytest

from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.files import File
from driftloop_server.experiments.rtce.generator import generated_texts
from driftloop_server.experiments.rtce.item_files import make_items, read_inputs
from driftloop_server.experiments.rtce.items import Codec, Rule

FAMILIES = ["patterns", "logs", "yaml", "tables", "dna"]


def items(name, content, codecs=(Codec.RLE,), rule=Rule.STRICT):
    return make_items(read_inputs(File(name, content)), codecs, rule)


@pytest.mark.parametrize(("length", "least", "most"), [(0, 8, 306), (4, 2, 4), (999, 500, 999)])
def test_generated_texts(length, least, most):
    texts = generated_texts(250, 0, length)
    assert Counter(texts.values()) == dict.fromkeys(FAMILIES, 50)
    assert least <= min(map(len, texts)) < max(map(len, texts)) <= most
    assert [*generated_texts(7, 0, length)] == [*texts][:7] != [*generated_texts(7, 1, length)]


def test_no_seed_trains_on_a_test_text():
    tested, trained = (
        {text for seed in range(10) for text in generated_texts(100, seed, 3, training=training)}
        for training in (False, True)
    )
    assert max(len(tested), len(trained)) < 1000  # so short that seeds do share texts
    assert not tested & trained


def test_too_many_short_texts_are_refused():
    with pytest.raises(BadRequestError, match="dna family ran out"):
        generated_texts(250, 0, 1)


@pytest.mark.parametrize(("rule", "asked"), [(Rule.STRICT, 781), (Rule.PUBLISHED, 1000)])
def test_the_released_instances(reference, rule, asked):
    joined = b"".join(path.read_bytes() for path in reference.glob("rtce/released_*"))
    read = items("all.jsonl", joined, list(Codec), rule)
    assert Counter(item.family for item in read) == dict.fromkeys(FAMILIES, 200)
    assert sum(item.invertible for item in read) == 750 + 31
    assert sum(item.is_asked for item in read) == asked


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "aab\n café\n12".encode()),
        ("a.TXT", "\ufeffaab\r\n\r\n café\r\naab\r\n12\r\n".encode()),
        ("a.txt.gz", gzip.compress("aab\n café\n12\n".encode())),
        ("a.json", b'["aab", " caf\\u00e9", "12"]'),
        ("a.jsonl", '{"input": "aab", "x": 1}\n\n{"input": " café"}\r\n{"input": 12}'.encode()),
    ],
    ids=["plain", "Windows", "gzip", "array", "lines"],
)
def test_own_texts_as_people_save_them(name, content):
    assert [item.text for item in items(name, content)] == ["aab", " café", "12"]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"text": "a"}, "line 2: `input` is missing"),
        ({"input": "a", "codec": "zip"}, "line 2: there is no codec 'zip'"),
        ({"input": "a", "codec": "rle", "output": [["a", 2]]}, "line 2: its `output` is not"),
        ({"algorithm": "RLE", "ios": [{"input": "a"}, {}]}, "line 2, item 2: `input` is missing"),
        ({"input": "a" * 10_001}, "line 2: the input is past the limit"),
        ({"input": "\ud800"}, "line 2: .* surrogate"),
        ({"input": "[/ANSWER]"}, "line 2: .* would break the tags"),
    ],
)
def test_a_bad_line_is_named(record, message):
    with pytest.raises(BadRequestError, match=message):
        items("a.jsonl", f'"fine"\n{json.dumps(record)}'.encode())
