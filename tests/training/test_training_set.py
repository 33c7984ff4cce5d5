import json
import re

import pytest

from driftloop_server.core.files import File
from driftloop_server.experiments.rtce.codecs import rle
from driftloop_server.experiments.rtce.items import Codec, Item, RtceTask
from driftloop_server.training.tune.examples import training_set
from driftloop_server.training.tune.traces import worked_reply
from processes import error_from, json_from

SHORT = {"inputs": 10, "length": 8, "seed": 0, "rule": "strict", "blind": False}


@pytest.mark.parametrize(
    ("codec", "task", "steps"),
    [
        ("rle", "output", '"aaa" gives ["a", 3].|"b" gives ["b", 1].'),
        ("rle", "input_inverted", '["a", 3] gives "aaa".|["b", 1] gives "b".'),
        (
            "lzw",
            "output",
            '"a" gives 97.|"aa" is now 256.|"aa" gives 256.|"aab" is now 257.|"b" gives 98.',
        ),
        (
            "lzw",
            "input",
            '97 gives "a".|256 is now "aa".|256 gives "aa".|257 is now "aab".|98 gives "b".',
        ),
        ("huffman", "output", '"a" gives "1".|' * 3 + '"b" gives "0".|"11100000" gives 224.'),
        ("huffman", "input", '224 gives "11100000".|' + '"1" gives "a".|' * 3 + '"0" gives "b".'),
        ("ae", "output", 'After "a": from 1/5, 3/5 wide.|After "a": from 8/25, 9/25 wide.'),
        ("ae", "input", '3557/6250 is in slot 2: "a".|769/1250 is in slot 3: "a".'),
    ],
)
def test_traces_against_steps_worked_on_paper(codec, task, steps):
    assert worked_reply(Item(Codec(codec), "aaab"), RtceTask(task)).startswith(
        steps.replace("|", "\n")
    )


@pytest.mark.parametrize("codec", Codec)
def test_every_short_text_gives_four_examples(codec):
    made = training_set(codec, **SHORT)
    assert (len(made.examples), made.left_out) == (40, {})


def test_a_trace_that_ends_wrong_or_runs_long_is_left_out(monkeypatch):
    rounded = training_set("ae", **SHORT | {"length": 60, "rule": "published"})
    assert rounded.left_out.keys() == {"their trace ends in a wrong answer"}
    assert all(
        example.task.asks_encoding or example.item.invertible for example in rounded.examples
    )
    assert "passes 16,000" in str(training_set("ae", **SHORT | {"length": 90}).left_out)
    monkeypatch.setattr(rle, "decode", lambda pairs: "")
    assert len(training_set("rle", **SHORT).examples) == 20


def test_a_users_test_inputs_are_kept_out():
    texts = {example.item.text for example in training_set("rle", **SHORT).examples}
    tested = File("tests.json", json.dumps([*texts]).encode())
    others = {
        example.item.text for example in training_set("rle", **SHORT, test_files=[tested]).examples
    }
    assert len(others - texts) == 10


def test_the_command_writes_chat_lines_and_keeps_other_work(tmp_path):
    command = "tune", "--data-only", "--inputs=2", "--length=6", "--out", tmp_path
    assert json_from(*command)["examples"] == 8
    lines = (tmp_path / "train.jsonl").read_text()
    for record in map(json.loads, lines.splitlines()):
        assert [turn["role"] for turn in record["messages"]] == ["user", "assistant"]
        assert re.search(r"\.\n\[ANSWER\].*\[/ANSWER\]$", record["messages"][1]["content"])
    assert "holds other work" in error_from(*command, "--seed=1")
    assert (tmp_path / "train.jsonl").read_text() == lines
