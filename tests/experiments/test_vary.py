"""`compare --vary` frees one setting, and no other."""

from dataclasses import replace

import pytest

from doubling import request, task
from pages import Page, report
from processes import error_from, json_from

FAITHFUL = {"n * 2": " doubles n", "": "\n    return n * 2"}
CHANGES = {
    "sampling": {"sampling": {"temperature": 0.5, "top_p": 0.9}},
    "system": {"sampling": {"system": "Be brief."}},
    "prompts": {"prompts": {"describe": {"message": "```$code"}}},
}


@pytest.fixture(autouse=True)
def faithful(model, other_model):
    model.script = other_model.script = FAITHFUL


@pytest.mark.parametrize("vary", CHANGES)
def test_runs_that_differ_in_one_setting_are_compared_once_it_is_named(record, vary):
    runs = record("a", request()), record("b", request(**CHANGES[vary]))
    assert f"add --vary {vary}" in error_from("compare", *runs)
    assert "cannot be compared" in error_from("compare", *runs, "--vary", "thinking")
    # The same weights are no longer the same model, so one task shows nothing.
    assert json_from("compare", *runs, "--vary", vary)["outcome"] == "OUTCOME_INCONCLUSIVE"
    assert len(json_from("compare", *runs, runs[1], "--vary", vary)["candidates"]) == 2


def test_a_second_difference_is_refused(record):
    first, sampled = record("a", request()), CHANGES["sampling"]
    for changes, named in (
        (CHANGES["prompts"], "describe prompts differ"),
        ({"model": "other"}, "the model is Q8_0 000000000000 in a"),
        ({"tasks": [task(text="doubles")]}, "content differs"),
    ):
        second = record("b", request(**sampled, **changes))
        assert named in error_from("compare", first, second, "--vary", "sampling")


def test_another_chat_template_makes_another_model(record, model, other_model):
    other_model.provenance = replace(model.provenance, chat_template="other")
    first, second = record("a", request()), record("b", request(model="other"))
    assert json_from("compare", first, second)["outcome"] == "OUTCOME_INCONCLUSIVE"
    assert "chat template" in error_from("compare", first, second, "--vary", "system")


def test_a_kv_cache_is_a_setting_on_the_page_too(record, model, other_model, tmp_path):
    other_model.provenance = replace(model.provenance, kv_cache="q4_0")
    runs = record("a", request()), record("b", request(model="other"))
    assert "add --vary kv-cache" in error_from("compare", *runs)
    report(*runs, "--vary", "kv-cache", "--out", tmp_path / "page.html")
    assert "b is undecided: it loses at most" in Page(tmp_path / "page.html").text


def test_a_backend_that_cannot_prefill_is_compared_on_the_same_prompts(record, other_model):
    other_model.prefills = other_model.deterministic = False
    other_model.script = {"": "def func(n): return n * 2"}
    local, remote = record("a", request()), record("b", request(model="other"))
    assert "prompts differ" in error_from("compare", local, remote)
    assert json_from("compare", local, remote, "--vary", "backend")["metric"] == "survival"
    reworded = record("c", request(model="other", **CHANGES["prompts"]))
    assert "prompts differ" in error_from("compare", local, reworded, "--vary", "backend")
