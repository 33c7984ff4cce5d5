"""One request to an endpoint that misbehaves. tests/real_model has a real one."""

import asyncio
import json
import selectors
from email.utils import formatdate
from unittest.mock import patch

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import endpoints
from driftloop_server.core.backend import Prompt, Reply, Sampling, Thinking
from driftloop_server.core.errors import (
    BackEndDownError,
    EndpointRefusedError,
    ModelLoadError,
    PromptTooLongError,
    WithheldReplyError,
)
from driftloop_server.core.reasoning import (
    LAST_THOUGHT,
    MARKERS,
    extract_answer,
    with_reasoning_apart,
)
from driftloop_server.core.settings import Settings
from driftloop_server.models.endpoint import backend, responses, throttle
from driftloop_server.models.endpoint.source import Endpoint, require_usable
from driftloop_server.models.sources import parse_sources
from endpoints import completion, refusal

KEY = "sk-very-secret"
SOON = {"Retry-After-Ms": "1"}


@pytest.fixture
def ask(monkeypatch):
    """Gives the responses in turn, and the last for ever."""
    monkeypatch.setenv("DRIFTLOOP_API_KEY", "for others")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: for OpenAI\napi-key: for OpenAI")
    monkeypatch.setenv("OPENAI_ORG_ID", "for OpenAI")
    monkeypatch.setenv("DRIFTLOOP_API_KEY_MY_MODEL", KEY + "\n")
    monkeypatch.setattr(backend, "_FIRST_PAUSE", 0)

    def ask(*given, fields=(), headers=(), message="Hi", **sampling):
        seen.respond = lambda _: given[: len(seen.requests)][-1]
        settings = Settings(parallel=2, endpoint_fields=fields, endpoint_headers=headers)
        ask.model = Endpoint.parse(f"my-model={seen.url}#org/name:7b").connect(settings)
        chosen = Sampling(max_tokens=20, **sampling).at("step")
        return asyncio.run(ask.model.generate(Prompt(message, stop=("```",)), chosen))

    with endpoints.serving(None) as seen:
        ask.seen = seen
        yield ask


def test_a_passing_fault_is_tried_again(ask):
    inside = (200, refusal("upstream", code=502)[1]), completion(reason="abort")
    reply = ask((500, {}), (429, {}, SOON), *inside, completion())
    assert (reply.text, reply.truncated, len(ask.seen.requests)) == ("So", False, 5)
    body, header = ask.seen.requests[-1], ask.seen.headers[-1]["Authorization"]
    assert (header, body["model"], body["temperature"]) == (f"Bearer {KEY}", "org/name:7b", 0)
    assert ("stop" not in body, body["max_tokens"], body["seed"] < 2**31) == (True, 20, True)
    assert json.loads(reply.exchange.request) | {"messages": body["messages"]} == body
    assert "for OpenAI" not in str(ask.seen.headers[-1])


@pytest.mark.parametrize(
    ("used", "is_truncated"), [(18, False), (19, True), (20, True), (22, True), (400, False)]
)
def test_a_reply_that_used_all_its_tokens_is_truncated_though_it_says_stop(ask, used, is_truncated):
    assert ask(completion("So", "stop", {"completion_tokens": used})).truncated == is_truncated


def test_a_refusal_for_reaching_the_limit_is_a_truncated_reply_and_gets_room_to_think(ask):
    reached = refusal("Could not finish as max_tokens or model output limit was reached.")
    reply = ask(reached, completion(), max_thinking_tokens=50)
    assert (reply.text, [body["max_tokens"] for body in ask.seen.requests]) == ("So", [20, 70])
    reply = ask((200, {"error": reached[1]["error"] | {"code": 400}}), max_thinking_tokens=50)
    assert (reply.text, reply.truncated, reply.total_tokens) == ("", True, 20 + 70)


TABLE = "".join(f"    'row_{n:04}': {n % 97},\n" for n in range(800))
PROSE = "It gives back every second item of the list, beginning with the first one. " * 200


@pytest.mark.parametrize(
    ("message", "counted", "is_cut"),
    [
        (TABLE, 2050, True),
        (TABLE[:8300], 2048, True),
        (PROSE, 1500, True),
        (TABLE, len(TABLE) // 4, False),
        (PROSE, 3400, False),
        (" " * 17000 + "x" * 1000, 300, False),
        (TABLE, 0, False),
    ],
    ids=["table", "barely", "prose", "estimated", "whole prose", "spaces", "not counted"],
)
def test_a_prompt_that_the_endpoint_cut_is_an_error(ask, message, counted, is_cut):
    response = completion(usage={"prompt_tokens": counted, "completion_tokens": 2})
    if is_cut:
        with pytest.raises(PromptTooLongError, match=f"counted {counted:,} tokens") as raised:
            ask(response, message=message)
        assert raised.value.unused_tokens == counted + 2
    else:
        assert ask(response, message=message).text == "So"


@pytest.mark.parametrize(
    "message", [{"reasoning": "Hm", "content": ""}, {"content": "<think>Hm"}, {"content": None}]
)
def test_a_thought_that_a_small_context_cut_is_an_error_with_the_right_advice(ask, message):
    cut = [completion("", "length", {"completion_tokens": n}, message) for n in (20, 4000)]
    with pytest.raises(PromptTooLongError, match=r"4,000 of 8,212 tokens.*Raise its context"):
        ask(*cut)


@pytest.mark.parametrize(
    "overloaded", [(503, {}, SOON), (529, {}, SOON), (*refusal("Overloaded", 500), SOON)]
)
def test_an_overloaded_provider_is_waited_for_as_a_rate_limit_is(ask, overloaded, monkeypatch):
    monkeypatch.setattr(throttle, "_FIRST_PAUSE", 0)
    assert ask(*[overloaded] * 10, completion()).text == "So"


def test_a_redirect_takes_no_header_elsewhere(ask):
    with endpoints.serving(lambda _: completion()) as elsewhere:
        moved = 307, {}, {"Location": f"{elsewhere.url}/chat/completions"}
        with pytest.raises(EndpointRefusedError, match="No redirect is followed"):
            ask(moved, headers=["api-key=header-secret"])
    assert elsewhere.requests == []


def test_a_reply_that_is_all_thought_is_truncated_even_with_its_budget(ask):
    all_thought = [completion(None, "length", {"completion_tokens": n}) for n in (20, 70)]
    reply = ask(*all_thought, max_thinking_tokens=50)
    assert (reply.text, reply.truncated, reply.exchange.retried_tokens) == ("", True, 20)
    assert [body["max_tokens"] for body in ask.seen.requests] == [20, 70]


def test_a_draft_in_unmarked_reasoning_is_no_answer(ask):
    cut = completion(endpoints.THOUGHT, "length", {"completion_tokens": 8212})
    reply = ask(cut, thinking=Thinking.ON)
    assert (reply.text, reply.truncated, reply.reasoning) == ("", True, endpoints.THOUGHT)


QUOTA = "You exceeded your current quota, please check your plan and billing details."
EMPTY = "no credit or quota left"


@pytest.mark.parametrize(
    ("response", "kind", "message", "tries"),
    [
        ((500, f"no room for {KEY}"), BackEndDownError, r"500.*no room for \[key\]", 6),
        ((200, {"error": KEY}), BackEndDownError, r"502. \[key\]", 6),
        ((429, {}, {"Retry-After": "86400"}), BackEndDownError, "--endpoint-patience", 1),
        ((401, f"{KEY[:9]}*** is wrong"), EndpointRefusedError, "Check DRIFTLOOP_API_KEY_MY", 1),
        ((400, [refusal("API key not valid.")[1]]), EndpointRefusedError, "Check DRIFTLOOP", 1),
        ((200, refusal("No auth", code=401)[1]), EndpointRefusedError, "Check DRIFTLOOP", 1),
        (refusal(QUOTA, 429, code="insufficient_quota"), EndpointRefusedError, EMPTY, 1),
        (refusal("Your credit balance is too low"), EndpointRefusedError, EMPTY, 1),
        (refusal("Add more", 402), EndpointRefusedError, EMPTY, 1),
        (refusal("Region not supported", 403), EndpointRefusedError, "403.*Region not supp", 1),
        (refusal(f"{KEY[:9]}***et lacks access", 403), EndpointRefusedError, "lacks access", 1),
        (refusal("Only in v1/responses", 404), EndpointRefusedError, "cannot ask.*Responses", 1),
        ((404, b""), EndpointRefusedError, "Check the URL.*only the Responses API", 1),
        ((404, "no such model"), EndpointRefusedError, "404.*no such model", 1),
        ((200, b"<html>"), EndpointRefusedError, "no chat completion.*Check the URL", 1),
        (completion("So", "length", {"completion_tokens": 3}), PromptTooLongError, "context", 1),
        (refusal("The maximum context length is 8"), PromptTooLongError, "context", 1),
        (refusal("It exceeds the available context size", 500), PromptTooLongError, "context", 1),
        (
            completion("<think>Hm", "stop", {"prompt_tokens": 4090, "completion_tokens": 6}),
            PromptTooLongError,
            "Raise its context",
            1,
        ),
        (completion(None), WithheldReplyError, "empty reply", 2),
        (completion(" \n"), WithheldReplyError, "empty reply", 2),
        (completion("<think>So</think>"), WithheldReplyError, "empty reply", 2),
        (completion("half", "content_filter"), WithheldReplyError, "withheld", 1),
        (completion(None, message={"refusal": "No."}), WithheldReplyError, "refused", 1),
        (refusal("Input was flagged", 403), WithheldReplyError, "flagged", 1),
        (refusal("Filtered", code="content_filter"), WithheldReplyError, "withheld", 1),
        (
            (200, {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}),
            WithheldReplyError,
            "prohibited_content",
            1,
        ),
    ],
)
def test_a_fault_is_never_a_reply_and_never_shows_the_key(ask, response, kind, message, tries):
    with pytest.raises(kind, match=message) as raised:
        ask(response)
    assert (raised.type, KEY[:9] in str(raised.value)) == (kind, False)
    assert len(ask.seen.requests) == tries


def test_a_system_prompt_and_the_settings_that_were_set_are_sent(ask):
    more = {"top_k": 20, "min_p": 0.05, "presence_penalty": 1.5, "frequency_penalty": -0.5}
    ask(completion())
    assert not ask.seen.requests[-1].keys() - endpoints.STANDARD
    ask(completion(), system="Be brief.", **more)
    body = ask.seen.requests[-1]
    assert [tuple(each.values()) for each in body["messages"]] == [
        ("system", "Be brief."),
        ("user", "Hi"),
    ]
    assert more.items() <= body.items()


def test_the_repeat_penalty_is_sent_under_the_name_that_is_not_refused(ask):
    ask(refusal("Unknown parameter: 'repeat_penalty'"), completion(), repeat_penalty=1.1)
    sent = [[name for name in body if "penalty" in name] for body in ask.seen.requests]
    assert sent == [["repeat_penalty", "repetition_penalty"], ["repetition_penalty"]]
    with pytest.raises(EndpointRefusedError, match="repetition_penalty"):
        ask(refusal("Unknown: 'repeat_penalty', 'repetition_penalty'"), repeat_penalty=1.1)


@pytest.mark.parametrize(
    "sampling", [{"temperature": 0.7}, {"temperature": 1, "top_p": 0.9}, {"top_k": 5}]
)
def test_sampling_that_was_asked_for_is_never_dropped(ask, sampling):
    name = list(sampling)[-1]
    with pytest.raises(EndpointRefusedError, match=f"'{name}' is not supported"):
        ask(refusal(f"'{name}' is not supported"), completion(), **sampling)


def test_an_error_that_only_echoes_the_request_drops_nothing_for_later(ask):
    with pytest.raises(EndpointRefusedError):
        ask((422, {"detail": "bad message", "input": ["temperature", "top_p", "seed"]}))
    ask.seen.respond = lambda _: completion()
    asyncio.run(ask.model.generate(Prompt("Hi"), Sampling()))
    assert {"temperature", "top_p", "seed"} <= ask.seen.requests[-1].keys()


@pytest.mark.parametrize("is_apart", [True, False])
def test_reasoning_that_the_endpoint_closed_at_its_budget_is_marked(ask, is_apart):
    closed = completion(f"<think>Hm{LAST_THOUGHT}</think>So")
    if is_apart:
        closed = completion("So", message={"reasoning_content": "Hm" + LAST_THOUGHT})
    reply = ask(closed, thinking=Thinking.ON, max_thinking_tokens=7)
    assert (reply.text, reply.reasoning, reply.reasoning_closed) == ("So", "Hm", True)
    body = ask.seen.requests[-1]
    assert (body["thinking_budget_tokens"], body["reasoning_budget_message"]) == (7, LAST_THOUGHT)


@pytest.mark.parametrize("said", ["Unknown parameter: 'thinking_budget_tokens'", "Bad request"])
def test_a_refused_budget_does_not_fail_the_run(ask, said):
    reply = ask(refusal(said), completion("<think>Hm</think>So"), thinking=Thinking.ON)
    assert (reply.text, reply.reasoning_closed) == ("So", False)
    assert ["budget_message" in str(body) for body in ask.seen.requests] == [True, False]


def test_a_switch_that_has_no_effect_is_an_error(ask):
    with pytest.raises(EndpointRefusedError, match="thinks although it was asked not to"):
        ask(completion("<think>Hm</think>So"), thinking=Thinking.OFF)
    with pytest.raises(EndpointRefusedError, match="takes no request to think"):
        ask(
            refusal("Unrecognized: reasoning_effort, chat_template_kwargs, thinking"),
            thinking=Thinking.ON,
        )


def test_the_newest_claude_is_asked_to_think_in_its_own_way(ask):
    said = '"thinking.type.enabled" is not supported for this model. Use "thinking.type.adaptive"'
    ask(refusal(said), completion(), thinking=Thinking.ON)
    assert ask.seen.requests[-1]["thinking"] == {"type": "adaptive"}


def test_the_operator_adds_changes_and_drops_fields_and_headers(ask, monkeypatch):
    monkeypatch.setenv("TEAM_KEY", "team-secret")
    fields = "top_k=1", "my-model:seed=null", "other:top_p=0.5", "tier=flex", "max_tokens="
    fields += ('extra={"api_key": "field-secret"}',)
    headers = "api-key=env:TEAM_KEY", "authorization=", "X-Title=a study"
    reply = ask(completion(model="team-secret"), fields=fields, headers=headers)
    [body], [sent] = ask.seen.requests, ask.seen.headers
    assert (body["top_k"], body["top_p"], body["tier"]) == (1, 1, "flex")
    assert (body["max_completion_tokens"], {"seed", "max_tokens"} & body.keys()) == (20, set())
    assert [sent[n] for n in ("Api-Key", "Authorization", "X-Title")] == [
        *("team-secret", None, "a study")
    ]
    assert body["extra"] == {"api_key": "field-secret"}
    assert "secret" not in repr([reply, ask.model.provenance])


class Skipping(selectors.DefaultSelector):
    """Makes an event loop's clock jump over every wait."""

    now = 0.0

    def select(self, timeout=None):
        self.now += timeout or 0
        return super().select(0)


def rate_limited(seconds, retry_after, patience=1800):
    """Asks 64 times, and returns when each request was sent and how many were then open."""
    loop = asyncio.SelectorEventLoop(clock := Skipping())
    loop.time, sent, open_ = (lambda: clock.now), [], []

    async def post(*_):
        open_.append(None)
        sent.append((began := clock.now, len(open_)))
        await asyncio.sleep(0.5)
        open_.pop()
        return (
            responses.FailedResponse(429, QUOTA, retry_after)
            if 0 < began < seconds
            else Reply("So")
        )

    async def main():
        model = Endpoint.parse("m=http://127.0.0.1/").connect(Settings(endpoint_patience=patience))
        with patch.object(model, "_post", post):
            asked = (model.generate(Prompt("Hi"), Sampling()) for _ in range(64))
            return await asyncio.gather(*asked, return_exceptions=True)

    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        return runner.run(main()), sent


@pytest.mark.parametrize(("retry_after", "most_requests"), [(None, 45), (90, 32), (0, 350)])
def test_a_rate_limit_of_minutes_is_waited_out_while_slowing_down(retry_after, most_requests):
    replies, sent = rate_limited(300, retry_after)
    assert [reply.text for reply in replies] == ["So"] * 64
    refused = [(time, count) for time, count in sent if 0 < time < 300]
    after = [count for time, count in sent if time >= 300]
    assert (max(count for _, count in refused), after[0]) == (16, 1)
    assert (len(refused) <= most_requests, max(after) > 8) == (True, True)
    assert not any(1 < time < 1 + (retry_after or 0) for time, _ in sent)


def test_the_wait_for_a_rate_limit_has_an_end():
    replies, sent = rate_limited(10**6, None, patience=600)
    assert {type(reply) for reply in replies[1:]} == {BackEndDownError}
    assert 500 < sent[-1][0] < 700


@pytest.mark.parametrize(
    ("headers", "body", "seconds"),
    [
        ({"retry-after": "120"}, "", 120),
        ({"retry-after": "3", "retry-after-ms": "2500"}, "", 2.5),
        ({"retry-after": formatdate(1000, usegmt=True)}, "", 100),
        ({}, '[{"error": {"details": [{"retryDelay": "58.5s"}]}}]', 58.5),
        ({"retry-after": "soon"}, "", None),
    ],
)
def test_each_way_to_say_how_long_to_wait(headers, body, seconds):
    with patch.object(responses.time, "time", lambda: 900):
        assert responses.read(429, headers, body.encode(), 9).retry_after == seconds


NAMES = "choices message content error code finish_reason usage completion_tokens type text"
JSON = st.recursive(
    st.none() | st.integers() | st.sampled_from(["", "stop", "text", "thinking", "429"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(NAMES.split()), inner, max_size=3)
    ),
)


@given(JSON, JSON)
@example({}, "text")
def test_any_json_is_a_reply_or_a_failure_with_a_cause(whole, content):
    for body in map(json.dumps, (whole, completion(content)[1])):
        answer = responses.read(200, {}, body.encode(), 9)
        if isinstance(answer, Reply):
            assert '"choices"' in body or '"usage"' in body
        elif answer.status == 200:  # it is malformed, so asking again would not help
            assert answer.cause is responses.FailureCause.REQUEST
        else:
            assert '"error"' in body or '"finish_reason"' in body
            assert 400 <= answer.status < 600
    if isinstance(content, str):
        assert (type(answer), answer.text) == (Reply, content)


@given(st.sampled_from(list(MARKERS.items())), st.text("ab`\n", min_size=1), st.booleans())
def test_reasoning_never_stays_in_the_text_and_no_token_is_lost(markers, thought, is_opened):
    text = f"{markers[0] * is_opened}X{thought}{markers[1]}Answer"
    reply = with_reasoning_apart(Reply(text, tokens=50), is_thinking=False)
    assert (reply.text, reply.reasoning) == ("Answer", f"X{thought}".strip())
    assert reply.tokens + reply.reasoning_tokens == 50
    cut = with_reasoning_apart(Reply(f"{markers[0]}{thought}"), is_thinking=False)
    assert (cut.text, cut.truncated) == ("", True)


@pytest.mark.parametrize(
    "wrapped",
    [
        "<think>Hm</think>\n<answer>\n{}\n</answer>",
        "<Thought>\nHm\n</Thought>\n<Output>\n{}\n</Output>",
        "<THINK>Hm</THINK><response>{}</response>",
        "<scratchpad>Hm</scratchpad>\n<reflection>Hm</reflection>\n<final_answer>{}",
        "<thinking>Hm</thinking>{}</response>",
        "Hm, let me see.\n<solution>\n{}\n</solution>\n",
        "<explanation>{}</explanation>",
        "<answer>{}</answer>\nHm, I hope that helps.",
    ],
)
def test_neither_reasoning_nor_a_wrapper_is_part_of_the_answer(wrapped):
    reply = with_reasoning_apart(Reply(wrapped.format("It adds.")), is_thinking=False)
    assert (extract_answer(reply.text).strip(), reply.truncated) == ("It adds.", False)


@pytest.mark.parametrize(
    "answer",
    [
        "It wraps n as <output>n</output>",
        'def func(n):\n    return f"<answer>{n}</answer>"',
        'def func(n):\n    return """\n<result>\n1\n</result>\n"""',
        "It ends the text with </plan> and a dot.",
        "<analysis> tags in the input are removed.",
        "It prints the largest, like this:\n<result>9</result>",
        "It answers with:\n<response>\nok\n</response>",
        "def func(s):\n    return s.split('x</THINK>y')[0]",
    ],
)
def test_a_tag_within_an_answer_stays(answer):
    assert extract_answer(answer) == answer


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        (f"a=https://me:{KEY}@127.0.0.1/v1", {}, "no login and no query"),
        (f"https://127.0.0.1/v1?key={KEY}", {}, "no login and no query"),
        (f"http://127.0.0.1:8080/{KEY}/v1", {}, "name the endpoint's model"),
        (f"a=http://127.0.0.1:{KEY}/v1", {}, "malformed host or port"),
        ("a=[url]#name", {}, "in place of"),
        ("a=http://127.0.0.1/v1", {"endpoint_headers": ["K=[key]"]}, "in place of"),
        ("a=http://127.0.0.1/v1", {"adapters": ["a=x.gguf"]}, "a model that runs here"),
        ("a=http://127.0.0.1/v1", {"endpoint_fields": ["stream=true"]}, "cannot set `stream`"),
        ("a=http://127.0.0.1/v1", {"endpoint_fields": ["x={a: 1}"]}, "not valid JSON"),
        ("a=http://127.0.0.1/v1", {"endpoint_fields": ["b:x=1"]}, "The endpoints are: a"),
        ("a=http://127.0.0.1/v1", {"endpoint_headers": [f"Key: {KEY}"]}, "as NAME=VALUE"),
        ("a=http://127.0.0.1/v1", {"endpoint_headers": [f"K={KEY}\nB: c"]}, "no header takes"),
        ("a=http://127.0.0.1/v1", {"endpoint_headers": ["K=env:UNSET"]}, "needs the variable"),
        ("model.gguf", {"endpoint_fields": ["x=1"]}, "No model is one"),
    ],
)
def test_bad_settings_are_refused_before_any_request(model, settings, message):
    def check(chosen):
        sources = parse_sources([model], chosen.adapters)
        require_usable(chosen, {source.alias: source for source in sources})

    with pytest.raises(ModelLoadError, match=message) as raised:
        check(Settings(**settings))
    assert KEY not in str(raised.value)
