"""Runs in which the caller's own model answers."""

import asyncio
import json
import threading

import grpc
import pytest

from doubling import DECAY, of_kind, request, task
from driftloop import AsyncClient, InvalidRequestError
from driftloop import messages as m
from driftloop.v1.cycle_pb2_grpc import CycleServiceStub
from processes import to_json
from typescript import result_of

PREFILLING = m.OwnModel(name="mine", prefills=True, deterministic=True)


def decaying(question):
    return m.Completion(reply=next(r for key, r in DECAY.items() if key in question.prompt.message))


def test_a_driven_study_is_the_study_of_a_served_model_that_says_the_same(client, model):
    model.script, study = DECAY, request()
    study.parallel = 1
    started, *driven = client.drive_study(study, decaying, model=PREFILLING)
    assert (started.started.model, model.calls) == (m.ModelInfo(alias="mine"), [])
    assert driven == list(client.run_study(study))[1:]


def test_a_chat_model_is_told_the_signature_and_may_think_and_chat(client):
    asked = []

    def chat(question):
        asked.append(question.prompt)
        if "Write the Python" in question.prompt.message:
            blocks = (f"```python\ndef func(n):\n    return {each}\n```" for each in ("n + n", 0))
            return m.Completion(reply="Sure:\n{}\nNot:\n{}\nSince".format(*blocks), truncated=True)
        text = "<think>It is ```n + n```.</think>It doubles n.\n```python\nn + n"
        return m.Completion(reply=text, truncated=True)

    events = list(client.drive_study(request(starts=[m.MODALITY_TEXT], cycles=2), chat))
    assert asked[0].message.endswith("whole function:\n\n```python\ndef func(n):\n```")
    assert not any(each.prefill or each.stop for each in asked)
    assert events[0].started.prompts.write.message.endswith("```python\n$signature\n```")
    assert of_kind(events, "step")[2].content == "It doubles n."
    assert events[-1].summary.metrics["strong_self_consistency"].value == 1
    assert len(asked) == 5  # although the third step repeats the first
    again = client.score_chains(
        m.ScoreChainsRequest(file={"content": "\n".join(map(to_json, events)).encode()})
    )
    assert list(again)[1:] == events[1:]


def test_questions_are_open_together_and_a_fault_of_the_model_ends_the_run(server):
    async def run(answer):
        study = request([task(id=str(n)) for n in range(3)], [m.MODALITY_TEXT], cycles=1)
        async with AsyncClient(server.address) as client:
            return [event async for event in client.drive_study(study, answer, model=PREFILLING)]

    async def main():
        barrier = asyncio.Barrier(3)

        async def together(question):
            await barrier.wait()
            return decaying(question)

        async def failing(_):
            raise KeyError("out of credit")

        with pytest.raises(KeyError, match="out of credit"):
            await run(failing)
        return await run(together)

    assert asyncio.run(main())[-1].summary.task_count == 3


@pytest.mark.parametrize(
    ("sent", "message"),
    [
        ([], "without a request"),
        ([{"completion": {"id": 1}}], "the first message must have `study`"),
        ([{"study": {"options": {"model": "scripted"}}}], "name no other"),
        ([{"study": request()}], "questions left to answer"),
        ([{"study": request()}, {"completion": {"id": 99}}], "no question with the id 99"),
    ],
)
def test_a_caller_that_breaks_the_protocol_is_told_how(server, sent, message):
    with grpc.insecure_channel(server.address) as channel:
        call = CycleServiceStub(channel).DriveStudy(m.DriveStudyRequest(**each) for each in sent)
        with pytest.raises(grpc.RpcError, match=message):
            list(call)
    assert call.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_rtce_is_listed_and_driven(client):
    wanted = m.ItemSet(codecs=["rle"], inputs=["aab"])
    [listed] = client.list_items(m.ListItemsRequest(item_set=wanted))

    def knowing(question):
        output = (
            json.loads(listed.item.encoding) if question.prompt.message.endswith('"aab"') else "aab"
        )
        return m.Completion(reply=f"[ANSWER]{json.dumps({'output': output})}[/ANSWER]")

    *_, last = client.drive_inversion(m.RunInversionRequest(item_set=wanted), knowing)
    assert {each.value for each in last.summary.metrics.values()} == {1}
    with pytest.raises(InvalidRequestError, match="`direct` begins the model's reply"):
        next(client.drive_inversion(m.RunInversionRequest(item_set=wanted, direct=True), knowing))


def test_typescript_drives_a_study_and_types_its_errors(server, client):
    body = f"""
        const script = Object.entries({json.dumps(DECAY)});
        const reply = (message) => script.find(([key]) => message.includes(key))[1];
        const answer = async (question) => ({{ reply: reply(question.prompt.message) }});
        const model = {{ prefills: true, deterministic: true }};
        let last, fault;
        for await (last of client.driveStudy(request, answer, {{ model }}));
        try {{
            for await (const _ of client.driveStudy(request, () => Promise.reject("no credit")));
        }} catch (error) {{ fault = error; }}
        const refusal = await client.listTasks({{ taskSet: {{ suite: "x" }} }}).catch((e) => e);
        const tasks = await client.listTasks({{}});
        return [hex(last), fault, refusal.code, refusal.reason, tasks.length];
    """
    last, *rest = result_of(server.address, body, request())
    *_, expected = client.drive_study(request(), decaying, model=PREFILLING)
    assert m.Event.FromString(bytes.fromhex(last)) == expected
    assert rest == ["no credit", "INVALID_ARGUMENT", "BAD_REQUEST", 24]


@pytest.mark.parametrize(("leave", "result"), [("break", "left"), ("stop.abort()", "AbortError")])
def test_typescript_cancels_the_work(server, model, leave, result):
    cancelled = threading.Event()

    async def endless(prompt, sampling, on_text):
        try:
            await on_text("so")
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    model.generate = endless
    body = f"""
        const stop = new AbortController();
        try {{
            for await (const {{ event }} of client.runStudy(request, {{ signal: stop.signal }}))
                if (event.case === "token") {leave};
        }} catch (error) {{ return error.name; }}
        return "left";
    """
    assert result_of(server.address, body, request(stream_tokens=True)) == result
    assert cancelled.wait(30)
