"""Whole studies of hosted models, through the command and real gRPC."""

import json
from itertools import count

import pytest

import endpoints
from doubling import of_kind, request
from driftloop import InvalidRequestError
from driftloop import messages as m
from endpoints import PROVIDERS, THOUGHT, THOUGHT_TOKENS, completion, doubler
from hosted import answering, events_in, flags_for, study
from processes import driftloop, json_from


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize(
    "thinking", ["auto", "off", pytest.param("on", marks=pytest.mark.thorough)]
)
def test_each_provider_is_measured_with_its_reasoning_apart(tmp_path, provider, thinking):
    with endpoints.serving(provider) as seen:
        finished = study(seen, tmp_path, "--thinking", thinking, "--out=run.jsonl", "--json")
    summary = json.loads(finished.stdout)
    steps = of_kind(events_in(tmp_path / "run.jsonl"), "step")
    made, usage = [step.generation for step in steps if step.index], summary["usage"]
    assert (summary["metrics"]["drift_code"]["value"], summary["error_total"]) == (0, 0)
    assert (usage["requests"], usage["truncated_requests"]) == (18, 0)
    assert "SECRET" not in json.dumps(seen.requests) + "".join(each.reply for each in made)
    is_hidden = provider is endpoints.claude
    thinks = thinking != "off" and not is_hidden
    assert (usage["reasoning_tokens"] > 9 * THOUGHT_TOKENS) == thinks
    is_returned = thinks and provider not in (endpoints.openai_reasoning, endpoints.gemini)
    assert {each.reasoning for each in made} == {THOUGHT * is_returned}
    # What was paid for is what is reported, and only the first reply may have been asked twice.
    paid = [provider(fields)[1]["usage"] for fields in seen.answered]
    totals = (u.get("total_tokens", u["prompt_tokens"] + u["completion_tokens"]) for u in paid)
    assert (usage["total_tokens"], len(paid)) == (sum(totals), 18 + (thinks and thinking == "auto"))
    sent = [{k: v for k, v in fields.items() if k != "messages"} for fields in seen.answered]
    assert all(json.loads(each.exchange.request) in sent for each in made)


def test_a_run_says_what_answered_and_that_it_was_not_greedy(tmp_path):
    with endpoints.serving(endpoints.openai_reasoning) as seen:
        printed = " ".join(study(seen, tmp_path, "--out=run.jsonl").stdout.split())
    assert "Warning: The endpoint refused a temperature of 0" in printed
    assert "it (real-name): 3 tasks, 1 cycle, the endpoint's own temperature, thinking" in printed
    assert "it answered as o-2026-01, fingerprint fp_1." in printed
    assert driftloop("report", "run.jsonl", cwd=tmp_path).returncode == 0
    page = (tmp_path / "run.html").read_text()
    events = events_in(tmp_path / "run.jsonl")
    last = max(step.generation.exchange.time for step in of_kind(events, "step"))
    assert "2020" < events[0].started.time <= last
    assert all(
        part in page for part in ("fp_1", "sampled at its own", events[0].started.time, last)
    )


def test_a_change_of_model_during_a_run_is_a_warning_there_and_in_compare(tmp_path):
    numbers = count()

    def changing(fields):
        return completion(doubler(fields), model="new" if next(numbers) > 5 else "old")

    with endpoints.serving(changing) as seen:
        finished = study(seen, tmp_path, "--out=run.jsonl", "--json")
    warning = "The model behind it changed during the run. Its replies: 12 from new, 6 from old."
    assert (json.loads(finished.stdout)["warnings"], warning in finished.stderr) == (
        [warning],
        True,
    )
    assert warning in driftloop("compare", "run.jsonl", "run.jsonl", "--json", cwd=tmp_path).stderr


@pytest.mark.parametrize("nothing", [completion(None), completion("", "content_filter")])
def test_a_withheld_reply_is_not_drift_and_is_asked_for_again_on_resuming(tmp_path, nothing):
    def withholding(fields):
        return nothing if "n * 2 + 0" in str(fields) else completion(doubler(fields))

    with endpoints.serving(lambda fields: completion(doubler(fields))) as seen:
        study(seen, tmp_path, "--out=whole.jsonl")
        seen.respond = withholding
        finished = study(seen, tmp_path, "--out=run.jsonl", "--json")
        summary = json.loads(finished.stdout)
        assert [summary["metrics"]["drift_code"][name] for name in ("value", "count")] == [0, 2]
        assert (summary["error_total"], "--resume run.jsonl" in finished.stderr) == (1, True)
        compared = driftloop("compare", "whole.jsonl", "run.jsonl", cwd=tmp_path)
        assert (compared.returncode, "1 chain ended in an error" in compared.stdout) == (0, True)
        seen.respond, before = lambda fields: completion(doubler(fields)), len(seen.requests)
        summary = json.loads(study(seen, tmp_path, "--resume=run.jsonl", "--json").stdout)
    assert (summary["error_total"], len(seen.requests) - before) == (0, 3)
    assert "error" not in driftloop("compare", "whole.jsonl", "run.jsonl", cwd=tmp_path).stdout


@pytest.mark.parametrize(
    ("reason", "said"), [("content_filter", "withheld"), ("length", "context")]
)
def test_an_rtce_item_with_a_withheld_or_cut_reply_is_left_out(tmp_path, reason, said):
    (tmp_path / "texts.txt").write_text("aaab\nforbidden\n")

    def withholding(fields):
        return completion("No idea", reason if "forbidden" in str(fields) else "stop")

    with endpoints.serving(withholding) as seen:
        flags = "texts.txt", "--codec=rle", f"--model=it={seen.url}", "--out=run.jsonl", "--json"
        summary = json.loads(driftloop("rtce", "run", *flags, cwd=tmp_path).stdout)
        (tmp_path / "again.jsonl").write_bytes((tmp_path / "run.jsonl").read_bytes())
        again = *flags[:3], "--resume=again.jsonl", "--json"
        usage = json.loads(driftloop("rtce", "run", *again, cwd=tmp_path).stdout)["usage"]
    assert usage["total_tokens"] == 29 * len(seen.requests)
    assert (summary["task_count"], summary["metrics"]["pass_at_1"]["count"]) == (1, 1)
    assert said in summary["set_aside"][0]["reason"]
    assert driftloop("report", "run.jsonl", cwd=tmp_path).returncode == 0


def test_no_key_reaches_the_output_or_the_run_file(tmp_path):
    def leaking(fields):
        given = " ".join(seen.headers[-1].values())
        return (
            completion(f"{doubler(fields)}\n{given}", model=given)
            if len(seen.requests) < 3
            else (418, given)
        )

    flags = "--endpoint-header=X-Api-Key=header-secret", "--out=run.jsonl"
    with endpoints.serving(leaking) as seen:
        finished = study(seen, tmp_path, *flags, env={"DRIFTLOOP_API_KEY": "bearer-secret"})
    assert (finished.returncode, "418" in finished.stderr) == (1, True)
    assert "secret" not in finished.stdout + finished.stderr + (tmp_path / "run.jsonl").read_text()


def thinker(question):
    """It has the caller's side of a model that leaves its reasoning in its text."""
    answer = doubler({"messages": [{"content": question.prompt.message}]})
    thought = f"<think>{THOUGHT}</think>" * (question.sampling.thinking == m.THINKING_ON)
    return m.Completion(reply=thought + answer, reply_tokens=100, served_model="mine-1")


def test_a_callers_model_that_thinks_gets_no_prefill_and_a_budget(client):
    asked = []

    def answer(question):
        asked.append(question)
        return thinker(question)

    wanted = request(cycles=1, sampling=m.Sampling(max_thinking_tokens=77))
    events = list(client.drive_study(wanted, answer, model=m.OwnModel(prefills=True, thinks=True)))
    summary = events[-1].summary
    assert {(q.prompt.prefill, q.sampling.max_thinking_tokens) for q in asked} == {("", 77)}
    assert {step.generation.reasoning for step in of_kind(events, "step")} == {"", THOUGHT}
    assert (summary.metrics["drift_code"].value, summary.usage.total_tokens) == (0, 600)
    assert 0 < summary.usage.reasoning_tokens < 600
    assert summary.served[0].served_model == "mine-1"


def test_a_callers_model_may_withhold_a_reply_but_not_think_against_orders(client):
    def withholding(question):
        return m.Completion(withheld="filtered") if question.id == 1 else thinker(question)

    *_, last = client.drive_study(request(cycles=1), withholding)
    assert [error.reason for error in last.summary.errors] == [
        "the caller's model gave no reply: filtered"
    ]
    off = request(sampling=m.Sampling(thinking=m.THINKING_OFF))
    with pytest.raises(InvalidRequestError, match="thought, although"):
        list(client.drive_study(off, lambda _: m.Completion(reply="So", reasoning="Hm")))


def test_runs_that_were_told_to_think_differently_are_compared_only_on_request(tmp_path):
    with endpoints.serving(endpoints.vllm) as seen:
        for thinking in ("on", "off"):
            study(seen, tmp_path, f"--thinking={thinking}", f"--out={thinking}.jsonl")
    compared = driftloop("compare", "on.jsonl", "off.jsonl", cwd=tmp_path)
    assert "`thinking` is THINKING_ON in on.jsonl and THINKING_OFF in off.jsonl" in compared.stderr
    varied = driftloop("compare", "on.jsonl", "off.jsonl", "--vary=thinking", cwd=tmp_path)
    assert (varied.returncode, "off.jsonl is undecided" in varied.stdout) == (0, True)


def cut_at_the_limit(fields):
    usage = {"prompt_tokens": 20, "completion_tokens": fields["max_tokens"]}
    answer = doubler(fields)
    return completion(answer[: answer.index(" * 2")], usage=usage) if "def" in answer else None


def test_a_reply_that_used_all_its_tokens_is_called_truncated(tmp_path):
    with endpoints.serving(lambda f: cut_at_the_limit(f) or answering(f)) as seen:
        summary = json.loads(study(seen, tmp_path, "--out=run.jsonl", "--json").stdout)
    steps = of_kind(events_in(tmp_path / "run.jsonl"), "step")
    programs = [step for step in steps if step.index and step.modality == m.MODALITY_CODE]
    assert {step.status for step in programs} == {m.STATUS_TRUNCATED}
    assert "Raise --max-tokens" in summary["warnings"][0]


def test_a_cut_prompt_is_an_error_of_its_chain_and_its_tokens_are_counted(tmp_path):
    def cutting(fields):
        if len(fields["messages"][0]["content"]) < 8000:
            return answering(fields)
        return completion("What is this?", usage={"prompt_tokens": 2050, "completion_tokens": 4})

    with endpoints.serving(cutting) as seen:
        flags = flags_for(seen, tmp_path)
        tasks = (tmp_path / "tasks.jsonl").read_text()
        (tmp_path / "tasks.jsonl").write_text(tasks.replace("take 0", "and so on, " * 1500))
        summary = json_from(*flags, "--out=run.jsonl", cwd=tmp_path)
        [error] = summary["errors"]
        assert "counted 2,050 tokens" in error["reason"]
        assert [summary["metrics"]["pass_at_1"][name] for name in ("value", "count")] == [1, 2]
        assert summary["usage"]["total_tokens"] == 15 * 29 + 2054
        resumed = json_from(*flags, "--resume=run.jsonl", cwd=tmp_path)
    assert resumed["usage"]["total_tokens"] == 15 * 29 + 2 * 2054
    assert json_from("score", "run.jsonl", cwd=tmp_path)["usage"] == resumed["usage"]


def test_tags_around_reasoning_and_answer_change_no_figure(tmp_path):
    def tagged(fields):
        return completion(f"<Thought>\nSECRET\n</Thought>\n<Output>\n{doubler(fields)}\n</Output>")

    with endpoints.serving(answering) as seen:
        plain = json_from(*flags_for(seen, tmp_path), cwd=tmp_path)
        seen.respond = tagged
        wrapped = json_from(*flags_for(seen, tmp_path), cwd=tmp_path)
    assert wrapped["metrics"] == plain["metrics"]
    assert [word for word in ("SECRET", "Output") if word in json.dumps(seen.requests)] == []
