"""A key goes only to the server that it is for, and reaches no file and no printed command."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import endpoints
from driftloop_server.core import secrets
from driftloop_server.core.errors import ModelLoadError
from driftloop_server.core.settings import Settings
from driftloop_server.models.endpoint.source import require_usable
from driftloop_server.models.sources import parse_sources
from hosted import answering, flags_for, printed_command, study
from processes import driftloop

ONE, OTHER = "a=http://127.0.0.1:1/v1", "b=http://127.0.0.1:2/v1"
SHARED = {"DRIFTLOOP_API_KEY": "shared-secret"}


@pytest.mark.parametrize(
    ("models", "variables", "settings", "message"),
    [
        ([ONE, OTHER], SHARED, {}, "Set DRIFTLOOP_API_KEY_A and DRIFTLOOP_API_KEY_B."),
        ([ONE, "b=http://localhost:1/v1"], SHARED, {}, "goes to none"),
        ([ONE, "b=https://127.0.0.1:1/v1"], SHARED, {}, "goes to none"),
        ([ONE, OTHER], SHARED | {"DRIFTLOOP_API_KEY_A": "k"}, {}, "Set DRIFTLOOP_API_KEY_B."),
        ([f"x-{ONE}", f"x.a{OTHER[1:]}"], {"DRIFTLOOP_API_KEY_X_A": "k"}, {}, "would both get"),
        ([ONE, OTHER], {}, {"endpoint_headers": ["X-Pass=word"]}, "ALIAS:X-Pass=VALUE"),
        ([ONE, OTHER], {}, {"endpoint_fields": ["tenant=ours"]}, "ALIAS:tenant=VALUE"),
        ([ONE, OTHER], {}, {"endpoint_fields": ["top_k=1"], "endpoint_headers": ["a:K=v"]}, ""),
        ([ONE, "b=http://127.0.0.1:1/v2#other"], SHARED, {"endpoint_headers": ["K=v"]}, ""),
    ],
)
def test_what_could_reach_two_servers_is_refused(monkeypatch, models, variables, settings, message):
    monkeypatch.delenv("DRIFTLOOP_API_KEY", raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    try:
        require_usable(
            Settings(**settings), {each.alias: each for each in parse_sources(models, [])}
        )
        refusal = ""
    except ModelLoadError as error:
        refusal = str(error)
    assert (message in refusal, bool(refusal)) == (True, bool(message))


def test_each_of_two_providers_gets_only_its_own_key(tmp_path):
    own = {"DRIFTLOOP_API_KEY_IT": "first-secret", "DRIFTLOOP_API_KEY_TEXTS": ""}
    with endpoints.serving(answering) as first, endpoints.serving(answering) as second:
        finished = study(first, tmp_path, f"--describer=texts={second.url}", env=SHARED | own)
    assert finished.returncode == 0
    assert {each["Authorization"] for each in first.headers} == {"Bearer first-secret"}
    assert {each["Authorization"] for each in second.headers} == {"Bearer none"}


def test_no_secret_and_no_url_reaches_a_run_file_or_the_terminal(tmp_path):
    def echoing(fields):
        if len(seen.requests) < 4:
            return answering(fields)
        return 404, f"Cannot POST /SECRET1/v1/chat/completions {fields} {seen.headers[-1]}"

    flags = [
        "--endpoint-field=access_token_id=SECRET2",
        '--endpoint-field=extra={"auth": {"type": "SECRET3"}, "who": ["SECRET4"]}',
        "--endpoint-field=pass_code=7373",
        "--endpoint-field=reasoning_effort=high",
        "--endpoint-header=X-Pass=SECRET5",
        "--endpoint-header=X-Team=env:TEAM",
    ]
    with endpoints.serving(echoing) as seen:
        seen.url = seen.url.replace("/v1", "/SECRET1/v1")
        failed = study(seen, tmp_path, *flags, "--out=run.jsonl", env={"TEAM": "SECRET6"})
        shown = failed.stdout + failed.stderr + (tmp_path / "run.jsonl").read_text()
        assert [each for each in ("SECRET", "7373", "127.0.0.1") if each in shown] == []
        assert ("reasoning_effort=high" in shown, "X-Team=env:TEAM" in shown) == (True, True)
        assert "'it=[url]#real-name'" in printed_command(failed)

        seen.respond, again = answering, [*flags_for(seen, tmp_path), "--resume=run.jsonl"]
        other = [flag.replace("SECRET4", "another") for flag in flags]
        refused = driftloop(*again, *other, cwd=tmp_path, env={"TEAM": "x"})
        assert ("--endpoint-field is" in refused.stderr, "SECRET" in refused.stderr) == (
            True,
            False,
        )
        rotated = [flag.replace("SECRET2", "new-key") for flag in flags]
        assert driftloop(*again, *rotated, cwd=tmp_path, env={"TEAM": "x"}).returncode == 0


FIELDS = st.recursive(
    st.just("SECRET") | st.integers(0, 99) | st.booleans() | st.none(),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["a", "api_key"]), inner),
)


@given(FIELDS)
def test_no_string_of_an_unknown_field_is_shown(fields):
    once = secrets.redacted(fields)
    assert ("SECRET" in json.dumps(once), secrets.redacted(once)) == (False, once)
    assert len(list(secrets.hidden_values(fields))) == json.dumps(fields).count("SECRET")
