"""RTCE over gRPC. The scripted model answers from the values that its prompt shows."""

import csv
import gzip
import json
import re

import pytest

from driftloop import InvalidRequestError
from driftloop import messages as m
from driftloop_server.core.backend import Reply
from driftloop_server.experiments.rtce.codecs import rle
from pages import Page, report, rows_of
from processes import driftloop, error_from, json_from, to_json, write_lines

TASKS = ["output", "input", "output_inverted", "input_inverted"]


def block(value):
    return f"[ANSWER]{json.dumps({'output': value})}[/ANSWER]"


def truth(prompt):
    name, value = re.search(r"^(text|pairs) = (.*)", prompt.message, re.M).groups()
    return (rle.encode if name == "text" else rle.decode)(json.loads(value))


def answer_with(model, write):
    async def generate(prompt, sampling, *_):
        model.calls.append((prompt, sampling))
        reply = write(prompt, sampling)
        return reply if isinstance(reply, Reply) else Reply(reply)

    model.generate = generate


def request(*inputs, **options):
    return m.RunInversionRequest(
        item_set={"codecs": ["rle"], "inputs": inputs}, no_cache=True, **options
    )


def run(client, *inputs, **options):
    events = list(client.run_inversion(request(*inputs, **options)))
    attempts = [event.attempt for event in events if event.HasField("attempt")]
    assert len(attempts) == events[0].started.inversion.attempt_count
    return attempts, events[-1].summary


def values(scored):
    return {name: round(estimate.value, 6) for name, estimate in scored.metrics.items()}


def group(summary, round=0, codec="", task="", family="", length=""):
    wanted = round, codec, task, family, length
    [found] = (
        b for b in summary.breakdowns if (b.round, b.codec, b.task, b.family, b.length) == wanted
    )
    return found


def test_each_failure_keeps_its_name_and_its_place(client, model):
    def write(prompt, _):
        if "aab" not in prompt.message and '["a", 2]' not in prompt.message:
            return block(truth(prompt))
        if "for which `encode`" in prompt.message:
            return Reply("So", truncated=True)
        if "for which `decode`" in prompt.message:
            return "No idea."
        return block("x" if "`decode`" in prompt.message else truth(prompt))

    answer_with(model, write)
    _, summary = run(client, "aab", "xxxxxy")
    assert values(summary) == {
        "pass_at_1": 5 / 8,
        "all_four": 0.5,
        "chained_round_trip": 0.5,
        "chained_when_both_right": 1,
    }
    assert summary.metrics["pass_at_1"].count == 2
    assert group(summary).statuses == {
        "passed": 5,
        "wrong_value": 1,
        "no_answer": 1,
        "truncated": 1,
    }
    assert group(summary, codec="rle", task="input").statuses == {"passed": 1, "wrong_value": 1}
    assert values(group(summary, length="0 to 4"))["pass_at_1"] == 0.25
    assert values(group(summary, length="5 to 8"))["pass_at_1"] == 1
    assert {sampling.thinking for _, sampling in model.calls} == {"auto"}


@pytest.mark.parametrize(
    ("encoding", "trip", "asked"),
    [
        ([["a", 1], ["a", 1]], 1, True),
        ([["b", 2]], 0, True),
        ("aa", 0, False),
        ([["aa", 1]], 0, False),
    ],
)
def test_the_chained_trip_decodes_the_models_own_encoding(client, model, encoding, trip, asked):
    answer_with(model, lambda p, _: block(encoding if "`encode`" in p.message else truth(p)))
    (_, chained), summary = run(client, "aa", tasks=["output", "chained"])
    assert values(summary) == {"pass_at_1": 0, "chained_round_trip": trip}
    assert chained.generation.prompt.message.endswith(f"pairs = {json.dumps(encoding)}") == asked


@pytest.mark.parametrize(
    ("codec", "text", "echo"), [("rle", "ab", [["ab", 1]]), ("ae", "12", "12")]
)
def test_a_text_echoed_as_its_encoding_makes_no_trip(client, model, codec, text, echo):
    answer_with(model, lambda prompt, _: block(echo if "text =" in prompt.message[-20:] else text))
    asked = m.RunInversionRequest(
        item_set={"codecs": [codec], "inputs": [text]}, rule=m.RULE_PUBLISHED, no_cache=True
    )
    assert values(list(client.run_inversion(asked))[-1].summary)["chained_round_trip"] == 0


def test_the_trip_is_also_scored_among_items_that_are_right_both_ways(client, model):
    seen = set()

    def answer(prompt, _):  # it never encodes "bbb", and fails to decode "aa" in the trip
        is_wrong = "bbb" in prompt.message or (
            prompt.message not in seen and '["a", 2]' in prompt.message
        )
        seen.add(prompt.message)
        return block([] if is_wrong else truth(prompt))

    answer_with(model, answer)
    scores = values(
        run(client, "aa", "bbb", "cccc", tasks=["output", "input", "chained"], parallel=1)[1]
    )
    assert (scores["chained_round_trip"], scores["chained_when_both_right"]) == (0.333333, 0.5)


def test_a_run_is_not_scored_again_on_what_it_was_never_asked(client, model):
    def scored(asked):
        content = "\n".join(map(to_json, client.run_inversion(asked))).encode()
        return client.score_answers(m.ScoreAnswersRequest(file={"content": content}))

    answer_with(
        model, lambda prompt, _: block(truth(prompt)) if "A check of it" in prompt.message else "?"
    )
    assert values(scored(request("ab", rounds=1)))["pass_at_1"] == 1
    assert values(scored(request("ab", rounds=1, steered=True)))["pass_at_1"] == 0
    floats = m.RunInversionRequest(item_set={"inputs": ["a"]}, rule=m.RULE_PUBLISHED, no_cache=True)
    with pytest.raises(InvalidRequestError, match="Judge it with --rule published"):
        scored(floats)


@pytest.mark.parametrize("end", ["}", ""], ids=["at the tag", "at the brace"])
def test_a_direct_answer_is_prefilled_and_closed(client, model, end):
    answer_with(model, lambda prompt, _: f" {json.dumps(truth(prompt))}{end}")
    attempts, summary = run(client, "aab", direct=True)
    assert set(values(summary).values()) == {1}
    assert attempts[0].generation.prompt.stop == ["[/ANSWER]", "}\n"]


def test_samples_give_the_unbiased_pass_at_k_whatever_the_schedule(client, model):
    answer_with(
        model, lambda prompt, sampling: block(truth(prompt) if sampling.seed % 4 == 0 else 0)
    )
    options = {"samples": 10, "sampling": {"temperature": 0.2}, "tasks": ["output"]}
    attempts, summary = run(client, "aab", **options)
    right = sum(attempt.passed for attempt in attempts)
    missed = 1
    for drawn in range(5):
        missed *= (10 - right - drawn) / (10 - drawn)
    assert 0 < missed < 1
    assert values(summary) == {
        "pass_at_1": right / 10,
        "pass_at_5": round(1 - missed, 6),
        "pass_at_10": 1,
    }
    again, _ = run(client, "other", "aab", parallel=1, **options)
    assert [each.passed for each in again[10:]] == [
        member.passed for member in sorted(attempts, key=lambda a: a.sample)
    ]


@pytest.mark.parametrize(
    ("steered", "rounds"),
    [(False, [(1, 0, 0), (2, 2, 1), (1, 1, 2)]), (True, [(1, 0, 0), (3, 2, 0), (3, 0, 0)])],
)
def test_reflection_on_a_model_that_always_changes_its_mind(client, model, steered, rounds):
    def write(prompt, _):
        if "Do not answer yet" in prompt.message:
            return "<think>private</think>Doubtful."
        was_right = block(truth(prompt)) in prompt.message
        is_first = "An earlier reply" not in prompt.message
        right = '"aa"' in prompt.message if is_first else not was_right
        return block(truth(prompt) if right else [])

    answer_with(model, write)
    attempts, summary = run(client, "aa", "bb", "cc", tasks=["output"], rounds=2, steered=steered)
    found = [group(summary, round=n) for n in range(3)]
    assert [(each.statuses["passed"], each.fixed, each.broken) for each in found] == rounds
    assert values(summary)["reflection_gain"] == round((rounds[2][0] - 1) / 3, 6)
    revised = [attempt for attempt in attempts if attempt.HasField("critique")]
    assert len(revised) == (2 if steered else 6)
    for each in revised:
        assert ("is wrong" in each.critique.prompt.message) == steered
        assert "said:\n\nDoubtful." in each.generation.prompt.message


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tasks": ["chained"]}, "starts with the task `output`"),
        ({"tasks": ["forward"]}, "no task 'forward'. Choose output, input"),
        ({"samples": 2}, "greedy samples"),
        ({"steered": True}, "goes with `rounds`"),
        ({"rounds": 1001}, "limit of 1,000"),
        ({"rounds": 1000}, "number of attempts"),
        ({"item_set": {"limit": 4_000_000_000}}, "limit of 40,000"),
        ({"item_set": {"length": 10_001}}, "limit of 10,000"),
        ({"item_set": {"inputs": ["a"], "length": 5}}, "for generated texts"),
    ],
)
def test_bad_requests(client, options, message):
    with pytest.raises(InvalidRequestError, match=message):
        next(client.run_inversion(m.RunInversionRequest(**options)))


def test_the_recorded_verdicts_of_qwq(reference, server, tmp_path):
    with gzip.open(reference / "rtce/qwq32b_verdicts_lzw.csv.gz", "rt", newline="") as file:
        rows = list(csv.DictReader(file))
    records = [
        {"codec": "lzw", "task": row["io_pred"], "input": row["input"]}
        | {"reply": "" if row["status"] == "no answer" else block(json.loads(row["predicted"]))}
        for row in rows
    ]
    path = write_lines(tmp_path / "qwq.jsonl", records)
    scored = json_from("rtce", "score", path, "--rule=published", "--server", server.address)
    names = {"correct": "PASSED", "wrong": "WRONG_VALUE", "no answer": "NO_ANSWER"}
    assert scored["results"] == [
        {"passed": row["status"] == "correct", "status": f"STATUS_{names[row['status']]}"}
        for row in rows
    ]
    found = {
        breakdown["task"]: breakdown["metrics"]["pass_at_5"]["value"]
        for breakdown in scored["breakdowns"]
        if breakdown["task"]
    }
    assert [round(100 * found[task], 6) for task in TASKS] == [12.4, 8.8, 8.4, 2.4]


def test_each_question_counts_once_and_texts_are_resampled(client):
    answers = [m.Answer(codec="rle", task=task, input="a", reply=block("a")) for task in TASKS]
    answers += [m.Answer(codec="lzw", task="input", input="b", reply=block("b"))] * 3
    scored = client.score_answers(m.ScoreAnswersRequest(answers=answers))
    assert values(scored) == {"pass_at_1": 3 / 5, "all_four": 0}
    assert [scored.metrics[name].count for name in ("pass_at_1", "all_four")] == [2, 1]


def test_a_bad_answer_line_is_named(server, tmp_path):
    good = {"codec": "RLE", "task": "input", "input": "a", "reply": ""}
    path = write_lines(tmp_path / "a.jsonl", [good, good | {"reply": None}])
    assert "line 2: `reply` is missing" in error_from(
        "rtce", "score", path, "--server", server.address
    )


def test_runs_are_scored_again_compared_and_reported(server, client, model, other_model, tmp_path):
    markup = "=<script>alert(1)</script>"
    answer_with(model, lambda prompt, _: markup + block([[truth(prompt), 1]]))
    answer_with(other_model, lambda prompt, _: block(truth(prompt)))
    texts = tmp_path / "texts.txt"
    texts.write_text("\n".join([markup, *"abcdefghi"]))
    before, after, page, table = (
        tmp_path / name for name in ("a.jsonl", "b.jsonl", "p.html", "t.csv")
    )
    flags = "--server", server.address
    asked = "rtce", "run", texts, "--codec=rle", "--rounds=1", "--no-cache", *flags
    assert "10 items, strict rule, greedy, 1 round of blind" in " ".join(
        driftloop(*asked, "--out", before).stdout.split()
    )
    summary = json_from(*asked, "--model=other", "--out", after)
    assert summary["metrics"]["all_four"]["value"] == 1

    files = [m.File(name=path.name, content=path.read_bytes()) for path in (before, after)]
    rescored = client.score_answers(m.ScoreAnswersRequest(file=files[1]))
    assert [result.passed for result in rescored.results] == [True] * 40
    compared = client.compare_runs(m.CompareRunsRequest(first=files[0], second=files[1]))
    assert (compared.outcome, compared.metric) == (m.OUTCOME_BETTER, "pass_at_1")
    assert compared.metrics["pass_at_1_input"].difference.value == 1
    assert len(compared.flipped) == 50
    with pytest.raises(InvalidRequestError, match="holds no chains"):
        next(client.score_chains(m.ScoreChainsRequest(file=files[0])))
    unlike = "\n".join(map(to_json, client.run_inversion(request("a", blind=True))))
    with pytest.raises(InvalidRequestError, match=r"`rounds` is 1 .*`blind`.*only a\.jsonl ran"):
        client.compare_runs(
            m.CompareRunsRequest(first=files[0], second={"content": unlike.encode()})
        )
    lines = files[0].content.splitlines()
    with pytest.raises(InvalidRequestError, match="has 89 of its 90 attempts"):
        client.score_answers(
            m.ScoreAnswersRequest(file={"content": b"\n".join(lines[:-2] + lines[-1:])})
        )

    report(before, after, "--out", page, "--csv", table, "--metrics-csv", tmp_path / "m.csv")
    shown = Page(page)
    assert markup in shown.text
    assert "script" not in dict(shown.tags)
    assert len(rows := rows_of(table)) == 180
    assert rows[0]["input"] == f"'{markup}"
    wholes = [row for row in rows_of(tmp_path / "m.csv") if row["name"] == "all_four"]
    assert {(row["run"], row["value"]) for row in wholes} == {
        ("a.jsonl", "0.0"),
        ("b.jsonl", "1.0"),
    }
