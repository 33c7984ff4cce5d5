"""Scoring chains that another tool recorded without their tests."""

import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from doubling import task
from driftloop import messages as m
from driftloop.run_file import message_to_dict
from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.files import File
from driftloop_server.core.task import Task
from driftloop_server.experiments.cycle.outside_chains import read_outside_chains
from driftloop_server.runs.conversion import from_message
from pages import Page, report
from processes import driftloop, error_from, json_from, write_lines
from typescript import result_of

RIGHT, ALSO_RIGHT, WRONG = (
    f"def double(n):\n    return {it}" for it in ("n * 2", "n + n", "n * n")
)
LONG, SHORT = "Return twice the given number", "Double it"
TASKS = [task(id=f"t/{n}") for n in range(4)]


def chain(number, *contents, start="text"):
    kinds = [start, "code" if start == "text" else "text"] * len(contents)
    return {
        "task_id": f"t/{number}",
        "steps": [{k: c} for k, c in zip(kinds, contents, strict=False)],
    }


RAGGED = [
    chain(0, LONG, WRONG),
    chain(1, LONG, RIGHT, SHORT, WRONG),
    chain(2, LONG, RIGHT, SHORT, ALSO_RIGHT, SHORT, ALSO_RIGHT),
    chain(3, LONG, RIGHT, SHORT, RIGHT, "Twice it", RIGHT),
]


@pytest.fixture
def score(server, tmp_path):
    rows = [{**message_to_dict(each), "tests": [{"input": "3"}]} for each in TASKS]
    tasks = write_lines(tmp_path / "tasks.jsonl", rows)

    def command(chains, *flags):
        path = write_lines(tmp_path / "theirs.jsonl", chains)
        return "score", path, "--tasks", tasks, "--server", server.address, *flags

    return command


def values(curve):
    return [point["value"] for point in curve]


def test_whole_chains_get_every_figure_of_a_study(score):
    fenced = "Here:\n```python\ndef twice(n):\n    return 2 * n\n```"
    found = json_from(
        *score([chain(0, LONG, WRONG, SHORT, fenced), chain(1, LONG, RIGHT, SHORT, "No.")])
    )
    [curves] = found["curves"]
    assert (values(curves["pass_rate"]), values(curves["survival"])) == ([0.5, 0.5], [0.5, 0])
    assert (found["task_count"], found["survivor_curves"]) == (2, [])


def test_chains_that_end_at_a_failure_count_as_failed_from_there_on(score, tmp_path):
    out = tmp_path / "run.jsonl"
    found = json_from(*score(RAGGED, "--out", out))
    figures = {name: each["value"] for name, each in found["metrics"].items()}
    assert figures == {
        "pass_at_1": 0.75,
        "survival": 0.5,
        "strong_self_consistency": 0.5,
        "loops_survived": (0 + 1 + 2 + 2) / 4,
    }
    [curves] = found["survivor_curves"]
    assert values(curves["survival"]) == [0.75, 0.5, 0.5]
    assert [point["count"] for point in curves["text_drift"]] == [2, 2, 2]
    assert values(curves["word_change"]) == [0, -3, -3]
    assert (values(curves["fixed_point"]), values(curves["fixed_program"])) == ([0, 0.5], [0.5, 1])
    assert (found["curves"], curves["pass_rate"]) == ([], [])
    assert json_from("score", out) == found
    assert "at a fixed point" in driftloop(*score(RAGGED)).stdout
    report(out)
    assert "Until a program fails" in Page(out.with_suffix(".html")).text


def test_short_chains_that_pass_are_not_dropped_to_leave_only_those_that_fail(score, tmp_path):
    chains = [
        chain(0, LONG, RIGHT, SHORT, RIGHT),
        chain(1, LONG, RIGHT, SHORT, RIGHT, SHORT, WRONG),
    ]
    out = tmp_path / "refused.jsonl"
    assert "1 of 2 chains stop before round trip 2" in error_from(*score(chains, "--out", out))
    assert "1 of 2 chains stop" in error_from("score", out)
    assert "before round trip 9" in error_from(*score(chains, "--cycles", 9))
    assert json_from(*score(chains, "--cycles", 1))["metrics"]["survival"]["value"] == 1


def test_round_trips_from_code_need_no_last_text_and_may_be_repeated(score):
    chains = [chain(0, RIGHT, SHORT, each, start="code") for each in (ALSO_RIGHT, WRONG, "")]
    chains.append(chain(0, "No program.", SHORT, RIGHT, start="code"))
    found = json_from(*score(chains))
    assert found["metrics"]["round_trip_correctness"]["value"] == pytest.approx(1 / 3)


def test_a_wrong_first_program_gives_the_same_figures_with_or_without_a_last_text(score):
    for last in ([], [SHORT]):
        firsts = enumerate([RIGHT, WRONG])
        found = json_from(
            *score([chain(n, it, SHORT, it, *last, start="code") for n, it in firsts])
        )
        figure = found["metrics"]["round_trip_correctness"]
        assert (figure["value"], figure["count"]) == (1, 1)
        first = (found["curves"] or found["survivor_curves"])[0]["survival"][0]
        assert first["low"] < first["value"] == 0.5


def test_a_model_that_fails_at_once_scores_zero(score):
    assert json_from(*score([chain(0, LONG, WRONG)]))["metrics"]["pass_at_1"]["value"] == 0


def test_evalooops_programs_run_as_written(score):
    def recorded(number, *programs):
        cycles = [
            {"code_output": each, "summary_output": f'"""\n{SHORT}\n"""'} for each in programs
        ]
        return {"task_id": f"t/{number}", "initial_prompt": f'"""{LONG}"""', "cycles": cycles}

    by_count = {
        "0": [recorded(0, f"{RIGHT}\nassert double(1) == 3")],
        "1": [],
        "2": [recorded(1, RIGHT, RIGHT)],
    }
    command = score([])
    command[1].write_bytes(gzip.compress(json.dumps(by_count, indent=1).encode()))
    [curves] = json_from(*command)["survivor_curves"]
    assert (values(curves["survival"]), values(curves["words"])) == ([0.5, 0.5], [5, 2])


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (chain(9, LONG, RIGHT), "line 2: there is no task with the id 't/9'"),
        (
            {"task_id": "t/1", "steps": [{"text": "a"}, {"text": "b"}]},
            "line 2: steps 0 and 1 are both",
        ),
        (
            {"task_id": "t/1", "steps": [{"text": "a"}, {"program": "b"}]},
            "line 2: `steps[1]` must have",
        ),
        ({"task_id": "t/1", "steps": []}, "line 2: a chain needs"),
        ({"steps": []}, "line 2: `task_id` is missing"),
        (chain(1, RIGHT, SHORT, RIGHT, start="code"), "Each task needs as many chains"),
    ],
)
def test_a_bad_chain_is_refused_with_its_line(score, bad, words):
    assert words in error_from(*score([chain(0, LONG, RIGHT, SHORT, RIGHT), bad]))


def test_chains_without_tasks_and_a_run_file_with_them_are_refused(score, tmp_path):
    command = score(RAGGED, "--out", out := tmp_path / "run.jsonl")
    assert "Give those with --tasks" in error_from(*command[:2])
    json_from(*command)
    assert "are for chains that lack their tests" in error_from("score", out, *command[2:6])


VALUES = st.recursive(
    st.sampled_from([None, 1, "", "t/0", RIGHT, "\ud800"]),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(
            st.sampled_from(["task_id", "steps", "text", "code", "0", "cycles"]), inner
        )
    ),
)


@settings(max_examples=300)
@given(st.lists(VALUES | st.sampled_from(RAGGED), max_size=3))
def test_any_json_is_read_or_refused(records):
    file = File("f", "\n".join(map(json.dumps, records)).encode())
    try:
        study, _ = read_outside_chains(file, [from_message(Task, each) for each in TASKS], None)
    except BadRequestError:
        return
    assert {each.id for each in study.tasks} == {each["task_id"] for each in records if each}


def test_the_typescript_client_sends_files_in_parts(server, score, tmp_path):
    command = score(RAGGED, "--out", out := tmp_path / "run.jsonl")
    json_from(*command)
    padded = tmp_path / "padded.jsonl"
    padded.write_bytes(out.read_bytes().replace(b"\n", b" " * 200_000 + b"\n"))
    answers = write_lines(
        tmp_path / "a.jsonl", [{"codec": "rle", "task": "output", "input": "aa", "reply": "x"}]
    )
    paths = json.dumps(list(map(str, [command[1], out, padded, answers])))
    body = f"""
        const {{ Run }} = await import("driftloop-client");
        const [theirs, one, other, answers] = {paths};
        const options = {{ margin: 0.25 }};
        return [
            (await Run.of(client.scoreChainFile(theirs, request))).metric("pass_at_1").value,
            (await client.compareRunFiles(one, other, options)).margin,
            (await client.compareSeveral([one, other, other], options)).candidates.length,
            (await client.scoreAnswerFile(answers)).results.length,
            await client.compareSeveral([one, "absent"]).catch((error) => error.code),
        ];
    """
    wanted = m.ScoreChainsRequest(task_set={"tasks": TASKS})
    assert result_of(server.address, body, wanted) == [0.75, 0.25, 2, 1, "ENOENT"]
