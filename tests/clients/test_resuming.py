"""Each client, when its connection is cut in the middle of a run."""

import asyncio
import json
from contextlib import closing

import grpc
import pytest

from doubling import DECAY, of_kind, request
from driftloop import AsyncClient, Client, DriftloopError, UnavailableError, resumption
from driftloop import messages as m
from driftloop.v1.cycle_pb2_grpc import CycleServiceStub
from driftloop_server.core.backend import Reply
from dropping import Relay
from processes import eventually
from typescript import result_of

STUDY = request(starts=[m.MODALITY_TEXT], stream_tokens=True)


def noted(event, seen):
    """Appends a token's text to the file `seen`, which tells the model that it has arrived."""
    with seen.open("a") as file:
        file.write(event.token.text)
    return event


def blocking(address, seen, timeout=None, **options):
    with Client(address, **options) as client:
        return [noted(event, seen) for event in client.run_study(STUDY, timeout=timeout)]


def asynchronous(address, seen):
    async def events():
        async with AsyncClient(address) as client:
            return [noted(event, seen) async for event in client.run_study(STUDY)]

    return asyncio.run(events())


def typescript(address, seen):
    body = f"""
        const {{ appendFileSync }} = await import("node:fs"), all = [];
        for await (const e of client.runStudy(request)) {{
            const text = e.event.case === "token" ? e.event.value.text : "";
            appendFileSync({json.dumps(str(seen))}, text);
            all.push(hex(e));
        }}
        return all;
    """
    if isinstance(result := result_of(address, body, STUDY), dict):
        raise DriftloopError(result["message"], result["code"])
    return [m.Event.FromString(bytes.fromhex(event)) for event in result]


@pytest.fixture
def seen(tmp_path, monkeypatch):
    monkeypatch.setattr(resumption, "_FIRST_PAUSE", 0.01)
    (path := tmp_path / "seen").touch()
    return path


@pytest.fixture
def relay(server):
    with closing(Relay(server.address)) as relay:
        yield relay


def cut_in(model, seen, calls, cut, scripts=(DECAY,)):
    """Cuts halfway through each of those calls of the model. Each try takes the next script."""
    made, scripts = [], list(scripts)

    async def generate(prompt, sampling, on_text):
        made.append(prompt)
        text = next(reply for key, reply in scripts[0].items() if key in prompt.message)
        if len(made) in calls:
            await on_text(text[:5])
            await asyncio.to_thread(eventually, lambda: seen.read_text().endswith(text[:5]))
            scripts[:] = scripts[1:] or scripts
            cut()
            await asyncio.Event().wait()
        await on_text(text)
        return Reply(text)

    model.generate = generate
    return made


@pytest.mark.parametrize("run", [blocking, asynchronous, typescript])
def test_no_event_is_lost_or_delivered_twice(server, model, relay, seen, run):
    cut_in(model, seen, (), None)
    whole = blocking(server.address, seen)
    made = cut_in(model, seen, (2, 6), relay.drop)
    resumed = run(relay.address, seen)
    assert len(made) == 6 + len(of_kind(whole, "token"))
    assert [e for e in resumed if not e.HasField("token")] == [
        e for e in whole if not e.HasField("token")
    ]
    texts = [[token.text for token in of_kind(each, "token")] for each in (resumed, whole)]
    assert ("".join(texts[0]), len(texts[0])) == ("".join(texts[1]), len(texts[1]) + 2)


@pytest.mark.thorough
@pytest.mark.parametrize("run", [blocking, typescript])
@pytest.mark.parametrize("change", [{"doubles": "\n    return n + n"}, {"n * 2": " cubes n"}])
def test_a_replay_that_differs_is_never_joined_to_the_first(model, relay, seen, run, change):
    cut_in(model, seen, [2], relay.drop, [DECAY, DECAY | change | {"": " x"}])
    with pytest.raises(DriftloopError, match="cannot be joined") as raised:
        run(relay.address, seen)
    assert "ABORTED" in str(raised.value.code)


def test_tries_are_bounded_in_number_and_by_the_timeout(
    server, model, relay, seen, caplog, monkeypatch
):
    cut_in(model, seen, [1], relay.close)
    with pytest.raises(UnavailableError):
        blocking(relay.address, seen, retries=2)
    assert [record.args for record in caplog.records if record.name == "driftloop"] == [
        (1, 2),
        (2, 2),
    ]
    cut_in(model, seen, [1], (other := Relay(server.address)).close)
    seen.write_text("")
    monkeypatch.setattr(resumption, "_FIRST_PAUSE", 600)
    monkeypatch.setattr(resumption, "_LONGEST_PAUSE", 600)
    with pytest.raises(DriftloopError, match="no time is left") as raised:
        blocking(other.address, seen, timeout=500)
    assert raised.value.code.name == "DEADLINE_EXCEEDED"


@pytest.mark.parametrize("kind", [Client, AsyncClient])
def test_the_callers_model_is_not_asked_again(relay, seen, kind):
    asked, model = [], m.OwnModel(prefills=True)

    def answer(question):
        asked.append(question.sampling.seed)
        if len(asked) == 3:
            relay.drop()
        return m.Completion(
            reply=next(r for key, r in DECAY.items() if key in question.prompt.message)
        )

    async def answer_later(question):
        return answer(question)

    async def driven():
        async with AsyncClient(relay.address) as client:
            return [event async for event in client.drive_study(STUDY, answer_later, model=model)]

    with Client(relay.address) as client:
        events = list(
            client.drive_study(STUDY, answer, model=model)
            if kind is Client
            else asyncio.run(driven())
        )
    assert [step.index for step in of_kind(events, "step")] == list(range(8))
    assert len(set(asked)) == len(asked) == 7


def test_any_client_can_resume_by_the_ids_that_the_server_gives(server, model):
    def ids(script):
        model.script = script
        with grpc.insecure_channel(server.address) as channel:
            events = list(CycleServiceStub(channel).RunStudy(STUDY))
        steps = {event.id.key for event in events if event.HasField("step")}
        assert {event.id.key for event in events if event.HasField("token")} < steps
        whole = [event for event in events if not event.HasField("token")]
        digests = {event.id.key: event.id.digest for event in whole}
        assert len(digests) == len(whole)
        return digests

    first, other = (
        ids(DECAY),
        ids(DECAY | {"doubles": "\n    return 2 * n * 1", "n * 1": " squares"}),
    )
    assert ids(DECAY) == first
    assert first.keys() == other.keys()
    assert sum(first[key] != other[key] for key in first) == 2  # the program and its description
