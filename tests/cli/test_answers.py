"""Each command leads with its answer, shows time, and takes its flags from a file."""

import json
import re
import shutil

import click
import pytest

from doubling import DECAY, DOUBLE, task
from driftloop import messages as m
from driftloop.run_file import message_to_dict
from driftloop_server.cli.help import HEADINGS, Command
from driftloop_server.cli.main import main
from driftloop_server.present.progress import Counts, Pace, Progress
from driftloop_server.runs.records import describe_failure, format_call
from endpoints import completion, doubler, serving
from processes import driftloop, error_from, json_from, write_lines

TRIPLE = task(
    id="triple",
    text="This function triples n",
    code="def triple(n):\n    return n * 3",
    entry_point="triple",
)


@pytest.fixture
def tasks(tmp_path):
    return write_lines(tmp_path / "tasks.jsonl", map(message_to_dict, [DOUBLE, TRIPLE]))


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DRIFTLOOP_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def endpoint(cache):
    with serving(lambda fields: completion(doubler(fields))) as endpoint:
        yield endpoint


def read_started(path):
    return json.loads(path.read_text().partition("\n")[0])["started"]


def count_chains(path):
    events = [json.loads(line) for line in path.read_text().splitlines()]
    assert "summary" in events[-1]
    return sum("chain_finished" in event for event in events)


def walk(group=main):
    context = click.Context(group)
    for name in group.list_commands(context):
        found = group.get_command(context, name)
        if isinstance(found, click.Group):
            yield from ((f"{name} {inner}", each) for inner, each in walk(found))
        else:
            yield name, found


def test_a_run_leads_with_its_answer_then_a_loss_and_ends_in_the_next_command(
    server, model, tasks, tmp_path
):
    model.script = DECAY | {"triples": "\n    return n * 3", "n * 3": " triples n"}
    shown = driftloop("run", tasks, "--server", server.address, "--out", "run.jsonl", cwd=tmp_path)
    lines = shown.stdout.splitlines()
    assert lines[0] == "1 of 2 functions kept their behaviour through 3 round trips."
    places = [
        shown.stdout.index(words)
        for words in ("One that was lost: double", "squares n", "double(3)", "driftloop report")
    ]
    assert places == sorted(places)
    assert "returned 9, expected 6" in shown.stdout
    assert "verdict" not in shown.stdout.lower()
    assert max(map(len, lines)) <= 80


def test_the_time_left_counts_down_while_a_long_reply_is_written():
    pace, progress = Pace(), Progress("0 steps", tokens_left=3000)
    assert pace.describe(100, progress, Counts(), 0) == ""
    assert pace.describe(200, progress, Counts(), 0) == ""  # loading is not the model's speed
    assert pace.describe(210, progress, Counts(), 100) == "10 tokens/s, about 5 minutes left"
    assert pace.describe(440, progress, Counts(), 2400) == "10 tokens/s, about 1 minute left"


def test_work_without_tokens_has_a_time_left_too():
    pace = Pace()
    pace.describe(0, Progress("", "Items:", 0, 100), Counts(), 0)
    assert pace.describe(60, Progress("", "Items:", 25, 100), Counts(), 0) == "about 3 minutes left"


def test_each_command_has_an_example_that_parses_and_help_without_ranges(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    commands = dict(walk())
    assert len(commands) > 15
    for name, command in commands.items():
        assert isinstance(command, Command)
        words = command.example.split()
        assert words[: len(name.split()) + 1] == ["driftloop", *name.split()]
        flags = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
        assert {word for word in words if word.startswith("--")} <= flags
        shown = driftloop(*name.split(), "--help").stdout
        assert command.example in shown
        assert "<=x" not in shown
        assert "x>=" not in shown


def test_help_groups_flags_with_the_common_ones_first():
    shown = driftloop("run", "--help").stdout
    headings = [line[:-1] for line in re.findall(r"(?m)^\w.*:$", shown) if line[:-1] in HEADINGS]
    assert headings[:2] == ["Common", "Tasks"]
    assert shown.index("  --model") < shown.index("Tasks:") < shown.index("  --temperature")


def test_every_flag_under_a_heading_exists():
    flags = {each.opts[0] for _, command in walk() for each in command.params}
    assert {f"--{flag}" for listed in HEADINGS.values() for flag in listed.split()} <= flags


def test_a_config_file_keeps_a_study_and_a_typed_flag_wins(endpoint, tasks, tmp_path):
    lines = ["tasks = 'tasks.jsonl'", f"model = '{endpoint.url}#m'", "cycles = 2", "start = 'code'"]
    lines += ["max-tokens = 77", "no_cache = true", "out = 'run.jsonl'"]
    (config := tmp_path / "study.toml").write_text("\r\n".join(lines), "utf-8-sig")
    json_from("run", "--config", config, "--cycles", 1)
    started = read_started(tmp_path / "run.jsonl")
    assert (started["cycles"], started["starts"]) == (1, ["MODALITY_CODE"])
    assert (started["task_count"], started["sampling"]["max_tokens"]) == (2, 77)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"cylces = 2", "there is no flag 'cylces'. Is it cycles?"),
        (b"cycles = 2.5", "cycles: '2.5' is not a valid integer"),
        (b"cycles = [1, 2]", "cycles: give a string, a number, true or false"),
        (b"seed = 1\ncycles = two", "line 2"),
        (b"seed = 1\nsystem = '\xe9'", "line 2: not UTF-8"),
        (b"a = " + b"[" * 50_000, "study.toml"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_bad_config_file_is_refused_with_its_cause(content, words, tmp_path):
    (config := tmp_path / "study.toml").write_bytes(content)
    assert words in error_from("run", "--config", config)


def stop_early(tasks, model, folder):
    flags = ["--model", model, "--cycles", 2, "--start", "code", "--max-tokens", 77, "--no-cache"]
    flags += ["--parallel", 1, "--max-total-tokens", 1, "--out", "run.jsonl"]
    stopped = driftloop("run", tasks, *flags, cwd=folder)
    assert stopped.returncode == 3, stopped.stderr
    return folder / "run.jsonl"


def test_resuming_needs_no_other_flag_even_after_the_files_have_moved(endpoint, tasks, tmp_path):
    path = stop_early(tasks, f"{endpoint.url}#m", tmp_path)
    assert endpoint.url not in path.read_text()
    tasks.unlink()
    moved = path.rename(tmp_path / "moved.jsonl")
    json_from("run", "--resume", moved)
    assert count_chains(moved) == 2
    assert {request["max_tokens"] for request in endpoint.requests[-2:]} == {77}


def test_resuming_asks_again_for_a_url_that_may_hold_a_secret(endpoint, tasks, tmp_path, cache):
    url = endpoint.url.replace("/v1", "/hunter2/v1") + "#m"
    path = stop_early(tasks, url, tmp_path)
    memos = list((cache / "resuming").iterdir())
    assert memos
    assert not any(b"hunter2" in memo.read_bytes() for memo in memos)
    assert "give --model again" in error_from("run", "--resume", path)
    json_from("run", "--resume", path, "--model", url)
    assert count_chains(path) == 2


def test_on_another_machine_the_file_holds_all_but_the_places(endpoint, tasks, tmp_path, cache):
    path = stop_early(tasks, url := f"{endpoint.url}#m", tmp_path)
    shutil.rmtree(cache / "resuming")
    assert "give --model" in error_from("run", "--resume", path)
    json_from("run", tasks, "--resume", path, "--model", url)
    assert count_chains(path) == 2


def test_a_finished_run_that_was_cut_off_is_resumed_from_its_task_file(endpoint, tasks, tmp_path):
    whole = json_from(
        "run", "tasks.jsonl", "--model", f"{endpoint.url}#m", "--out", "run.jsonl", cwd=tmp_path
    )
    path = tmp_path / "run.jsonl"
    path.write_text(path.read_text().partition("\n")[0] + "\n")
    assert json_from("run", "--resume", path)["metrics"] == whole["metrics"]


@pytest.mark.parametrize(
    ("expression", "detail", "words"),
    [
        (
            "raised_by(lambda: candidate(x))",
            "returned None, expected 'KeyError'",
            "raised no error",
        ),
        (
            "effects_of(candidate)(x)",
            "returned 'NoneError', expected None, at ['raised']",
            "raised NoneError",
        ),
        (
            "effects_of(candidate)(x)",
            "returned 1, expected 2, at ['state']['n']",
            "left 1 in the state['n']",
        ),
        ("candidate(x)", "returned 'KeyError', expected None", "returned 'KeyError'"),
    ],
)
def test_a_failing_call_is_shown_without_what_watched_it(expression, detail, words):
    test = m.Test(expression=f"x = 1\n{expression}")
    assert format_call(test, "f") == "x = 1\nf(x)"
    assert describe_failure(test, detail).startswith(f"{words}, expected ")


def test_a_run_that_was_cut_short_counts_nothing(endpoint, tasks, tmp_path):
    path = tmp_path / "run.jsonl"
    json_from("run", tasks, "--model", f"{endpoint.url}#m", "--start", "code", "--out", path)
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-2]))
    shown = driftloop("score", path).stdout
    assert shown.startswith("The run is not finished")
    assert "kept" not in shown


def test_the_answer_says_how_many_functions_an_error_left_out(endpoint, tasks, tmp_path):
    def withholding(fields):
        is_triple = "n * 3" in fields["messages"][0]["content"]
        return completion(doubler(fields), "content_filter" if is_triple else "stop")

    endpoint.respond = withholding
    shown = driftloop("run", tasks, "--model", f"{endpoint.url}#m", cwd=tmp_path).stdout
    assert shown.splitlines()[:2] == [
        "1 of 1 function kept its behaviour through 3 round trips.",
        "1 more could not be measured, because of an error.",
    ]
    assert "One that was lost from its text: triple" in shown
