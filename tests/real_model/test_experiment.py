"""The whole experiment, as a user runs it, with the real model, encoder and entailer."""

import json

import pytest

from driftloop import messages as m
from driftloop_server.core.settings import QUICK_START_MODEL
from processes import driftloop, json_from, spawned

SHAPES = '''
def area(width, height):
    """Return width multiplied by height.

    >>> area(3, 4)
    12
    """
    return width * height
'''
SMALL = "--cycles", 1, "--max-tokens", 80


def events_of(path, kind):
    return [
        event[kind] for event in map(json.loads, path.read_text().splitlines()) if kind in event
    ]


def test_a_quote_is_taken_out_and_the_model_writes_from_the_rest(server, tmp_path):
    (tmp_path / "shapes.py").write_text(SHAPES)
    explanation = "This function returns the width multiplied by the height"
    (tmp_path / "prompts.toml").write_text(
        f'[describe]\nmessage = "Describe it.\\n$code"\nstop = ["."]\n'
        f'prefill = "{explanation} (`width * height`)"'
    )
    flags = "--start=code", "--prompts=prompts.toml", "--out=run", "--server", server.address
    metrics = json_from("run", "shapes.py", *SMALL, *flags, cwd=tmp_path)["metrics"]
    _, described, written, *_ = events_of(tmp_path / "run", "step")
    assert described["content"].startswith(explanation)
    assert "width * height" in described["with_quotes"]
    assert "width * height" not in written["generation"]["prompt"]["message"]
    assert (metrics["round_trip_correctness"]["value"], metrics["copied"]["value"]) == (1, 0)


def test_the_table_of_losses_is_measured_and_scored_again(server, tmp_path):
    def command(*arguments):
        return json_from(*arguments, "--server", server.address, cwd=tmp_path)

    summary = command("run", "--limit", 2, "--max-tokens", 80, "--only-losses", "--out", "run")
    written = [
        step["execution"].get("passed", False)
        for step in events_of(tmp_path / "run", "step")
        if step["route"] == "ROUTE_WITHOUT_EXAMPLES" and "generation" in step
    ]
    assert summary["losses"]["writer_solves"]["value"] == sum(written) / 2 > 0
    assert summary["losses"]["signature_loss"]["value"] > 0
    assert "a finding takes 20" in summary["losses_verdict"]["reason"]
    assert command("score", "run")["losses"] == summary["losses"]


def test_a_controlled_run_is_scored_again_compared_and_reported(server, tmp_path):
    def command(*arguments):
        return json_from(*arguments, "--server", server.address, cwd=tmp_path)

    summary = command("run", "--limit", 2, *SMALL, "--controls", "--out", "run")
    metrics = {name: metric["value"] for name, metric in summary["metrics"].items()}
    assert metrics["pass_at_1"] > metrics["signature_correctness"]
    assert 0 < metrics["control_drift_text"] < 1
    assert summary["verdict"]["finding"] == "FINDING_INCONCLUSIVE"
    answers = events_of(tmp_path / "run", "prediction")
    assert {each["source"] for each in answers if each["value"]} == {
        "SOURCE_TEXT",
        "SOURCE_CODE",
        "SOURCE_NOTHING",
    }
    assert metrics["reading_gap"] == pytest.approx(
        metrics["right_from_text"] - metrics["right_from_code"]
    )
    assert command("score", "run", "--out", "again") == summary
    compared = command("compare", "run", "again")
    assert {each["difference"]["value"] for each in compared["metrics"].values()} == {0}
    assert "same weights" in compared["reason"] or "always fails" in compared["reason"]
    assert driftloop("report", "run", cwd=tmp_path).stdout == "Wrote run.html\n"


@pytest.mark.slow
def test_a_pilot_gives_the_smallest_model_the_easiest_tasks(server, tmp_path):
    design = "--generate", 12, "--difficulty", "auto", "--questions", "--start", "text"
    summary = json_from(
        "run", *design, *SMALL, "--server", server.address, "--out", tmp_path / "run"
    )
    [started] = events_of(tmp_path / "run", "started")
    assert started["pilot"]["difficulty"] == 1
    assert summary["metrics"]["unanswered_from_text"]["value"] < 0.5


@pytest.mark.slow
def test_another_encoder_moves_only_the_figures_of_text(server, tmp_path):
    out = tmp_path / "run"
    first = json_from("run", "--limit", 3, *SMALL, "--server", server.address, "--out", out)
    encoder = "sentence-transformers/all-MiniLM-L12-v2"
    other = json_from("score", out, "--encoder", encoder, run=spawned)
    assert other["metrics"]["loss_code"] == first["metrics"]["loss_code"]
    assert other["metrics"]["loss_text"] != first["metrics"]["loss_text"]


@pytest.mark.slow
def test_a_private_server_loads_the_writer_beside_the_model(cache, tiny, tmp_path):
    flags = "--model", tiny, "--writer", QUICK_START_MODEL, "--cache-dir", cache, "--only-losses"
    summary = json_from("run", "--limit=2", "--max-tokens=40", *flags, "--out", tmp_path / "run")
    [started] = events_of(tmp_path / "run", "started")
    assert started["model"]["alias"] == "tiny" != started["writer"]["alias"]
    assert summary["losses"]["writer_solves"]["value"] > 0


@pytest.mark.slow
def test_a_python_file_with_a_second_model_as_describer_and_inexact_kernels(cache, tiny, tmp_path):
    (tasks := tmp_path / "shapes.py").write_text(SHAPES)
    describer = "--describer", tiny, "--cache-dir", cache
    summary = json_from("run", tasks, *SMALL, *describer, "--inexact", "--out", tmp_path / "run")
    [started] = events_of(tmp_path / "run", "started")
    assert started["describer"]["alias"] == "tiny" != started["model"]["alias"]
    assert [started[role]["exact"] for role in ("model", "describer")] == [False, False]
    assert summary["metrics"]["pass_at_1"]["value"] == 1


@pytest.mark.slow
def test_generated_tasks_sampled_with_every_name_masked(server, tmp_path):
    design = (
        "--generate",
        2,
        "--operations",
        1,
        "--masking",
        "all",
        "--temperature",
        1,
        "--repeats",
        2,
    )
    json_from("run", *design, *SMALL, "--server", server.address, "--out", tmp_path / "run")
    steps = events_of(tmp_path / "run", "step")
    programs = [step["content"] for step in steps if "execution" in step]
    assert all("def func(v1):" in program for program in programs)
    assert len({step["generation"]["reply"] for step in steps if step["index"] == 1}) > 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("second", "relation"),
    [
        ("Sort the numbers from smallest to largest.", m.RELATION_CONTRADICTED),
        ("Sort the numbers.", m.RELATION_DETAIL_DROPPED),
        ("Order the numbers from the largest to the smallest.", m.RELATION_EQUIVALENT),
    ],
)
def test_entailment_sees_what_cosine_does_not(client, second, relation):
    first = "Sort the numbers from largest to smallest."
    answer = client.compare_text(m.CompareTextRequest(first=first, second=second, entailment=True))
    assert answer.entailment.relation == relation
    assert answer.similarity > 0.99 or relation != m.RELATION_CONTRADICTED


@pytest.mark.slow
def test_the_recorded_gpt35_chain_gets_its_recorded_figures(server, reference, tmp_path):
    out = "--out", tmp_path / "run", "--server", server.address
    metrics = json_from("score", reference / "gpt35_chain.jsonl.gz", *out)["metrics"]
    with (reference / "gpt35_chain_expected.jsonl").open() as lines:
        recorded = {row["task_id"]: row for row in map(json.loads, lines)}
    differing = [
        chain["task_id"]
        for chain in events_of(tmp_path / "run", "chain_finished")
        if not (row := recorded[chain["task_id"]])["has_timeout"]  # those depend on the machine
        and [*chain["passed"], *chain["output_match"]] != [row["pass0"], row["pass1"], row["tom"]]
    ]
    assert differing == ["HumanEval/106"]  # where IdentityChain's renaming breaks the program
    names = "pass_at_1", "self_consistency", "strong_self_consistency"
    counts = [round(163 * metrics[name]["value"]) for name in names]
    # Of the two programs of HumanEval/25, none, one or both may fit the time limit.
    assert counts in ([115, 93, 76], [115, 92, 76], [116, 92, 76], [116, 93, 77])
    assert metrics["test_output_match"]["value"] == pytest.approx(0.771, abs=0.002)
