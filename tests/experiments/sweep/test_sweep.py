"""A sweep of scripted models, its page, and `compare` on several files."""

import json
from dataclasses import replace

import pytest

from doubling import DECAY, of_kind, task
from doubling import request as study_of
from driftloop import Client, InvalidRequestError
from driftloop import messages as m
from driftloop_server.cli import report_files
from driftloop_server.core.settings import Settings
from in_process import in_process
from pages import Page, report
from processes import driftloop, error_from, json_from, write_lines
from scripted import ScriptedBackend

FAITHFUL = {"n * 2": " doubles n", "": "\n    return n * 2"}
SCRIPTS = FAITHFUL, FAITHFUL, DECAY, FAITHFUL
TASKS = [task(id=f"double {n}") for n in range(8)]
WIDE = "--margin", 0.45, "--no-noise", "--no-cache", "--cycles", 2


@pytest.fixture(scope="module")
def sweeping():
    with in_process(
        Settings(models=[f"m{n}=nowhere" for n in range(4)], cpu_seconds=0.3)
    ) as server:
        yield server


@pytest.fixture
def models(sweeping):
    """m0 is the largest. m2 loses the meaning when it describes, and the others keep it."""
    made = []
    for size, (model, script) in enumerate(
        zip(sweeping.catalog.models.values(), SCRIPTS, strict=True)
    ):
        made.append(backend := ScriptedBackend())
        known = {"weights_sha256": str(size) * 64, "weights_bytes": (9 - size) << 24}
        backend.script, backend.provenance = script, replace(backend.provenance, **known)
        model.loaded = backend
        model.unload = lambda backend=backend: backend.calls.append("unloaded")
    return made


@pytest.fixture
def sweep(sweeping, models, tmp_path, monkeypatch, request):
    if "page" not in request.node.name:  # drawing it takes most of the time
        monkeypatch.setattr(report_files, "write_page", lambda *_: None)
    rows = [
        {"id": each.id, "text": each.text, "code": each.code, "entry_point": "double"}
        for each in TASKS
    ]
    tests = {"tests": [{"input": "3"}, {"input": "777"}]}
    tasks = write_lines(tmp_path / "tasks.jsonl", [row | tests for row in rows])
    flags = "--server", sweeping.address, "--out", tmp_path / "out", *WIDE
    return "sweep", tasks, *flags, *(f"--model=m{n}" for n in range(3))


def asked(model):
    return [call for call in model.calls if call != "unloaded"]


def test_the_stream_has_each_run_and_then_the_recommendation(sweeping, models):
    swept = m.RunSweepRequest(study=study_of(TASKS), no_noise=True, margin=0.45)
    with Client(sweeping.address) as client:
        events = list(client.run_sweep(swept))
    assert [each.model.alias for each in of_kind(events, "started")] == ["m0", "m1", "m2", "m3"]
    assert len(of_kind(events, "chain_finished")) == 4 * 16
    summary = events[-1].sweep_summary
    assert (summary.recommendation, summary.HasField("tasks_needed")) == ("m1", False)
    standings = [m.STANDING_WITHIN_MARGIN, m.STANDING_WORSE, m.STANDING_UNDECIDED]
    assert [each.standing for each in summary.candidates] == standings
    flips = {name: each.value for name, each in summary.candidates[1].metrics.items()}
    assert (flips["flips_writing"], flips["flips_to_fail_describing"]) == (0, 1)
    assert (flips["flips"], flips["flips_to_pass"], "kl_divergence" in flips) == (0.5, 0, False)
    assert [model.calls[-1] for model in models] == ["unloaded"] * 4


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"models": ["m0"]}, "two or more"),
        ({"models": ["m0", "m1", "m0"]}, "named once"),
        ({"margin": 2}, "`margin` must be"),
        ({"metric": "reading_gap"}, "cannot decide"),
        ({"metric": "entailment"}, "cannot decide"),
        ({"study": study_of(model="m1")}, "takes no"),
    ],
)
def test_a_bad_request_is_refused_before_any_model_is_asked(sweeping, models, changes, message):
    with Client(sweeping.address) as client, pytest.raises(InvalidRequestError, match=message):
        list(
            client.run_sweep(
                m.RunSweepRequest(**{"no_noise": True, "study": study_of(), **changes})
            )
        )
    assert not any(model.calls for model in models)


def test_a_candidate_that_is_larger_than_the_baseline_is_not_recommended(sweeping, models):
    swept = m.RunSweepRequest(study=study_of(TASKS, cycles=1), no_noise=True, margin=0.45)
    swept.models.extend(["m1", "m0"])
    with Client(sweeping.address) as client:
        summary = list(client.run_sweep(swept))[-1].sweep_summary
    assert (summary.recommendation, summary.candidates[0].standing) == (
        "",
        m.STANDING_WITHIN_MARGIN,
    )


def test_models_that_could_not_be_compared_are_refused_before_any_is_asked(sweeping, models):
    models[2].prefills = False
    with Client(sweeping.address) as client, pytest.raises(InvalidRequestError, match="m2 could"):
        list(client.run_sweep(m.RunSweepRequest(study=study_of(TASKS), no_noise=True)))
    assert not any(map(asked, models))


@pytest.mark.thorough
def test_the_command_writes_run_files_that_compare_as_the_sweep_did(sweep, tmp_path):
    swept = json_from(*sweep)
    assert [each["name"] for each in swept["candidates"]] == ["m1", "m2"]
    files = sorted((tmp_path / "out").glob("*.jsonl"))
    compared = driftloop("compare", *files, "--margin", 0.45, "--json")
    again = json.loads(compared.stdout)
    assert (compared.returncode, again["recommendation"]) == (3, "01-m1.jsonl")
    assert [each["metrics"] for each in again["candidates"]] == [
        each["metrics"] for each in swept["candidates"]
    ]
    unsure = "compare", files[0], files[1], files[1]
    assert (driftloop(*unsure).returncode, driftloop(*unsure, "--strict").returncode) == (0, 4)


@pytest.mark.thorough
def test_a_sweep_that_was_cut_short_goes_on_without_asking_twice(sweep, models, tmp_path):
    whole = json_from(*sweep)
    first, second, third = sorted((tmp_path / "out").glob("*.jsonl"))
    third.unlink()
    second.write_bytes(second.read_bytes()[: second.stat().st_size // 2])
    before, kept = [len(asked(model)) for model in models], first.read_bytes()
    assert json_from(*sweep) == whole
    more = [len(asked(model)) - count for model, count in zip(models, before, strict=True)]
    assert (more[0], 0 < more[1] < before[1], more[2]) == (0, True, before[2])
    assert json.loads(first.read_bytes().splitlines()[-1]) == json.loads(kept.splitlines()[-1])


@pytest.mark.slow
def test_another_study_is_refused_in_the_same_folder_unless_forced(sweep, tmp_path):
    json_from(*sweep)
    kept = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    assert "`cycles` is 2" in driftloop(*sweep, "--cycles", 1).stderr
    assert "must be above 0" in driftloop(*sweep, "--force", "--margin", 7).stderr
    assert {path: path.read_bytes() for path in kept} == kept
    assert json_from(*sweep, "--cycles", 1, "--force")["recommendation"] == "m1"


@pytest.mark.slow
def test_one_limit_of_tokens_covers_all_runs(sweep, models):
    one_run = json_from(*sweep, "--dry-run")["requests"] / 3
    stopped = driftloop(*sweep, "--max-total-tokens", 3000)
    assert (stopped.returncode, "--resume" in stopped.stderr) == (3, True)
    assert (0 < len(asked(models[0])) <= one_run, asked(models[2])) == (True, [])
    assert json_from(*sweep)["recommendation"] == "m1"


@pytest.mark.thorough
def test_the_page_opens_with_the_comparison_and_shows_where_chains_part(sweep, tmp_path):
    assert "What should I ship? m1." in driftloop(*sweep).stdout
    text = Page(tmp_path / "out" / "report.html").text
    assert text.index("What should I ship?") < text.index("What each round trip loses")
    flip = text[text.index("double 0, from code") :].partition("double 0, from text")[0]
    shown = "same up to y0", "m0", "doubles n", "m2", "squares n", "return n * n"
    assert [flip.index(each) for each in shown] == sorted(flip.index(each) for each in shown)

    copies = [tmp_path / f"<b>{n}.jsonl" for n in range(7)]
    for path, source in zip(copies, sorted((tmp_path / "out").glob("*.jsonl")) * 3, strict=False):
        path.write_bytes(source.read_bytes())
    report(*copies, "--out", tmp_path / "seven.html")
    page = Page(tmp_path / "seven.html")
    assert all(path.name in page.text for path in copies)
    assert "shows the first 6 runs" in page.text


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "needs a baseline and a candidate"),
        (["--quants", "Q8_0"], "needs a baseline and a candidate"),
        (["--quants", "Q8_0, q8_0"], "twice"),
        (["--quants", "Q8_0,Q4_0", "--model", "a", "--model", "b"], "one --model"),
    ],
)
def test_flags_that_make_no_sweep(flags, message):
    refused = driftloop("sweep", *flags)
    assert (refused.returncode, message in refused.stderr) == (2, True)


def test_a_model_that_is_missing_is_reported_before_the_first_runs(tmp_path):
    (present := tmp_path / "present.gguf").write_bytes(b"GGUF")
    flags = "--model", present, "--model", tmp_path / "absent.gguf", "--out", tmp_path / "out"
    assert "absent.gguf" in error_from("sweep", "--suite=easy", *flags)
    assert not (tmp_path / "out").exists()


def test_too_many_runs_are_refused_before_any_is_read():
    assert "(compared_runs)" in error_from("compare", *[__file__] * 17)
