"""`study` takes what `driftloop run` takes, and guards its run file as that does."""

import asyncio
import gzip
import json
import sys
from dataclasses import fields

import click
import pytest

from doubling import DECAY
from driftloop import AsyncClient, Client, InvalidRequestError, Run, claims, file_parts
from driftloop import messages as m
from driftloop.request_builder import build_request
from driftloop_server.cli.run import run as run_command
from driftloop_server.core.errors import BadFileError, LimitError
from driftloop_server.core.files import File
from driftloop_server.core.limits import LIMITS
from driftloop_server.core.settings import Settings
from driftloop_server.runs.reader import read_run
from processes import driftloop, error_from, json_from, write_lines

DOUBLE = {
    "id": "double",
    "text": "This function doubles n",
    "code": "def double(n):\n    return n * 2",
    "entry_point": "double",
    "tests": [{"input": "3"}, {"input": "777"}],
}
OF_THE_SERVER = {field.name for field in fields(Settings)} - {"parallel"}
OF_THE_OUTPUT = {"server", "as_json", "all_metrics", "detach", "key", "sarif", "config"}
# These change no field of the request, and have tests of their own below.
OF_THE_CALL = {"out", "force", "resume", "dry_run"}
OF_OWN_CODE = {"pytest", "pytest_args", "pytest_seconds", "python", "since"}
OF_A_REQUEST = [
    parameter
    for parameter in run_command.params
    if isinstance(parameter, click.Option)
    and parameter.name not in OF_THE_SERVER | OF_THE_OUTPUT | OF_THE_CALL | OF_OWN_CODE
]


@pytest.fixture
def sent(monkeypatch):
    """Lists the requests of dry runs, which reach no server."""
    requests = []

    def estimate(_client, request, **_):
        requests.append(request)
        return m.CostEstimate()

    monkeypatch.setattr(Client, "estimate_study", estimate)
    return requests


def values_for(option, folder):
    if option.is_flag:
        return [True]
    if isinstance(option.type, click.Choice):
        return [choice for choice in option.type.choices if choice != option.default]
    if isinstance(option.type, click.Path):
        (folder / "prompts.toml").write_text('[write]\nmessage = "$text"')
        return [folder / "prompts.toml"]
    return ["word"] if option.type is click.STRING else [2]


def typed(keywords):
    flags = {f"--{name.replace('_', '-')}": value for name, value in keywords.items()}
    return [flag if value is True else f"{flag}={value}" for flag, value in flags.items()]


@pytest.mark.parametrize("option", OF_A_REQUEST, ids=lambda option: option.name)
def test_each_flag_of_run_gives_the_request_that_its_keyword_gives(
    option, client, server, sent, tmp_path
):
    others = {"masking": "functions", "thinking": "auto"}  # the command sends its defaults
    if option.name != "suite":
        others["generate"] = 1
    if option.name in ("form", "register"):
        others["difficulty"] = 1
    client.study(dry_run=True, **others)
    for value in values_for(option, tmp_path):
        keywords = others | {option.opts[0].removeprefix("--").replace("-", "_"): value}
        client.study(dry_run=True, **keywords)
        json_from("run", "--dry-run", "--server", server.address, *typed(keywords))
        assert sent[-1] == sent[-2] != sent[0]


def test_each_flag_of_the_server_says_where_it_is_set(client):
    options = [option for option in run_command.params if option.name in OF_THE_SERVER]
    assert options
    for option in options:
        with pytest.raises(TypeError, match="is set where the server starts"):
            client.study(**{option.opts[0].removeprefix("--").replace("-", "_"): 1})


def test_flags_reach_the_fields_that_they_name():
    study = {"generate": 5, "task_seed": 1, "seed": 2, "difficulty": "auto", "split": "held-out"}
    assert build_request(m.RunSweepRequest, study | {"start": "code", "margin": 0.25}) == (
        m.RunSweepRequest(
            margin=0.25,
            study={
                "task_set": {"generate": {"count": 5, "seed": 1, "pilot": 1, "split": "held_out"}},
                "options": {"sampling": {"seed": 2, "recommended": True}},
                "starts": [m.MODALITY_CODE],
                "stream_pilot": True,
            },
        )
    )
    rtce = {"input_seed": 1, "seed": 2, "tasks": ["input"], "rule": "published"}
    assert build_request(m.RunInversionRequest, rtce) == m.RunInversionRequest(
        item_set={"seed": 1},
        sampling={"seed": 2, "recommended": True},
        tasks=["input"],
        rule=m.RULE_PUBLISHED,
    )
    assert build_request(m.RunProbeRequest, {"task_seed": 3}) == m.RunProbeRequest(seed=3)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"suite": "all", "generate": 1}, "only one of TASKS, --suite and --generate"),
        ({"task_seed": 0}, "--task-seed goes with --generate"),
        ({"generate": 1, "difficulty": 1, "operations": 1}, "only one of --difficulty"),
        ({"generate": 1, "form": "loop"}, "go with --difficulty"),
        ({"pytest": True}, "--pytest goes with the path of your own code"),
    ],
)
def test_flags_that_do_not_go_together(client, keywords, message):
    with pytest.raises(ValueError, match=message):
        client.study(**keywords)
    refused = driftloop("run", *typed(keywords))
    assert (refused.returncode, message in refused.stderr) == (2, True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[wirte]", "its tables must be among"),
        ('write = "$text"', "`write.message` is missing"),
        ("[write]\nmessage = 1", "`write.message` must be a string"),
        ('[write]\nmessage = ""\nstop = "end"', "`write.stop` must be a list of strings"),
        ("[write", "line 1|end of document"),
    ],
)
def test_a_bad_file_of_prompts_is_named(client, tmp_path, content, message):
    (path := tmp_path / "p.toml").write_text(content)
    with pytest.raises(ValueError, match=f"^p.toml: .*({message})"):
        client.study(prompts=path)


def test_tasks_may_be_several_files_or_a_folder_but_not_nothing(client, model, tmp_path):
    model.script = DECAY
    paths = [
        write_lines(tmp_path / f"test-0000{n}-of-00002.jsonl", [DOUBLE | {"id": f"t{n}"}])
        for n in range(2)
    ]
    for tasks in (paths, tmp_path):
        run = client.study(tasks, cycles=1, start="text")
        assert sorted(row["task_id"] for row in run.rows("tasks")) == ["t0", "t1"]
    with pytest.raises(InvalidRequestError):
        client.study([])
    with pytest.raises(FileNotFoundError):
        client.study(tmp_path / "absent.jsonl")


@pytest.mark.thorough
def test_own_code_is_made_into_tasks_with_its_flags(client, sent, tmp_path):
    (tmp_path / "mine.py").write_text('def twice(n):\n    """Return twice n."""\n    return n * 2')
    (tmp_path / "test_mine.py").write_text("import mine\ndef test_it(): mine.twice(424242)")
    flags = {"pytest_args": str(tmp_path), "pytest_seconds": 100, "python": sys.executable}
    client.study(tmp_path / "mine.py", dry_run=True, pytest=True, **flags)
    task = json.loads(sent[0].task_set.file.content)
    assert "424242" in [test["input"] for test in task["tests"]]


def test_a_file_that_no_request_could_hold_is_refused(client, tmp_path, monkeypatch):
    assert LIMITS["request_bytes"] == file_parts.MAX_REQUEST_BYTES
    monkeypatch.setattr(file_parts, "MAX_REQUEST_BYTES", 10)
    with pytest.raises(ValueError, match=r"t.jsonl is past the limit of 10 \(request_bytes\)"):
        client.study(write_lines(tmp_path / "t.jsonl", [DOUBLE]))


def study_asynchronously(address, *arguments, **keywords):
    async def main():
        async with AsyncClient(address) as client:
            return await client.study(*arguments, **keywords)

    return asyncio.run(main())


def study_blocking(address, *arguments, **keywords):
    with Client(address) as client:
        return client.study(*arguments, **keywords)


@pytest.mark.parametrize("study", [study_blocking, study_asynchronously])
def test_a_commands_torn_file_is_finished_and_returned_whole(
    study, server, model, tmp_path, capsys
):
    model.script, path = DECAY, tmp_path / "run.jsonl"
    tasks = write_lines(tmp_path / "t.jsonl", [DOUBLE])
    json_from("run", tasks, "--no-cache", "--server", server.address, "--out", path)
    whole, asked = Run.load(path), len(model.calls)
    path.write_bytes(torn := b"".join(path.read_bytes().splitlines(True)[:9])[:-20])
    estimate = study(server.address, tasks, resume=path, dry_run=True)
    assert 0 < estimate.requests < study(server.address, tasks, dry_run=True).requests
    with pytest.raises(InvalidRequestError, match="`cycles` is 3"):
        study(server.address, tasks, resume=path, cycles=1)
    assert (path.read_bytes(), len(model.calls)) == (torn, asked)

    run = study(server.address, tasks, resume=path, no_cache=True)
    assert (run.metrics, run.rows(), run.is_partial) == (whole.metrics, whole.rows(), False)
    assert run.events == Run.load(path).events
    assert 0 < len(model.calls) - asked < asked
    assert "2 of 2 chains" in capsys.readouterr().err


def test_a_study_that_stops_at_its_limit_is_partial(client, model, tmp_path):
    model.script, path = DECAY, tmp_path / "run.jsonl"
    run = client.study([DOUBLE], out=path, max_total_tokens=1, no_cache=True)
    assert (run.is_partial, run.summary["stopped"], run.metrics) == (True, True, {})
    assert not client.study([DOUBLE], resume=path, no_cache=True).is_partial


def test_other_work_is_replaced_only_by_force_and_an_input_never(client, model, tmp_path):
    model.script = DECAY
    tasks = write_lines(tmp_path / "t.jsonl", [DOUBLE])
    (notes := tmp_path / "notes").write_text("mine")
    with pytest.raises(FileExistsError):
        client.study(tasks, out=notes)
    with pytest.raises(ValueError, match="not a run file"):
        client.study(tasks, resume=notes)
    with pytest.raises(ValueError, match="named twice"):
        client.study(tasks, out=tasks, force=True)
    assert (notes.read_text(), json.loads(tasks.read_text()), model.calls) == ("mine", DOUBLE, [])
    assert client.study(tasks, out=notes, force=True).events == Run.load(notes).events
    assert sorted(tmp_path.iterdir()) == [notes, tasks]


@pytest.mark.parametrize("has_locks", [True, False])
def test_a_study_and_a_command_keep_to_one_lock(client, tmp_path, monkeypatch, has_locks):
    if not has_locks:
        monkeypatch.setitem(sys.modules, "fcntl", None)
    with claims.locking(path := tmp_path / "run.jsonl"):
        with pytest.raises(OSError, match="another command is writing"):
            client.study(out=path, force=True)
        assert "another command is writing" in error_from("run", "--out", path)
    assert list(tmp_path.iterdir()) == []


def test_the_lock_file_of_a_killed_program_stops_nobody(tmp_path):
    (tmp_path / ".run.lock").touch()
    with claims.locking(tmp_path / "run"), pytest.raises(claims.LockedError):
        claims.locking(tmp_path / "run").__enter__()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("tail", [b'{"step": {"content": "\xc3', b'{"ste\n\n', bytes(9)])
def test_the_client_and_the_server_agree_on_a_torn_line(client, model, tmp_path, tail):
    model.script, path = DECAY, tmp_path / "run.jsonl"
    client.study([DOUBLE], out=path)
    *lines, summary = path.read_bytes().splitlines(True)
    path.write_bytes(gzip.compress(b"".join([*lines, tail])))
    assert len(Run.load(path).events) == len(lines)
    assert read_run(File("r", path)).summary == m.Summary(partial=True, task_count=1)
    path.write_bytes(b"".join([*lines, tail, b"\n", summary]))
    with pytest.raises(ValueError, match=f"line {len(lines) + 1}: not"):
        Run.load(path)
    with pytest.raises(BadFileError, match=f"line {len(lines) + 1}: not"):
        read_run(File("r", path))
    path.write_bytes(lines[0] + b'{"new": ' + b"[" * 300 + b"]" * 300 + b"}")
    with pytest.raises(LimitError, match=r"line 2: .*\(nesting\)"):
        read_run(File("r", path))


def test_events_without_line_ends_are_not_taken_for_a_torn_start(client, model, tmp_path):
    model.script, path = DECAY, tmp_path / "run.jsonl"
    client.study([DOUBLE], out=path)
    path.write_bytes(joined := path.read_bytes().replace(b"\n", b""))
    with pytest.raises(ValueError, match="line 1: this is not a run file"):
        client.study([DOUBLE], resume=path)
    assert path.read_bytes() == joined
