"""A study from keyword arguments, and its results as plain Python."""

import gzip
import subprocess
import sys
from pathlib import Path

import pytest

from doubling import DECAY
from driftloop import InvalidRequestError, Run, messages, private_server
from folders import ROOT
from pages import Page, report
from processes import json_from
from typescript import result_of

DOUBLE = {
    "id": "<i>double",
    "text": "This function doubles n",
    "code": "def double(n):\n    return n * 2",
    "entry_point": "double",
    "tests": [{"input": 0}, {"expression": "n = 777\n[candidate(n)]"}],
    "defined_at": {"file": "shop/<b>.py", "line": 12},
}
STORED = ROOT / "tests/stored/version_1"


@pytest.fixture
def run(client, model):
    model.script = DECAY
    return client.study([DOUBLE], cycles=2, start="both", masking="functions", no_cache=True)


def test_what_was_not_measured_is_none_and_a_zero_is_zero(run):
    assert (run.metrics["retention"].value, run.metrics["reading_gap"]) == (0, None)
    assert (run.summary["verdict"]["tasks_needed"], run.settings["describer"]) == (None, None)
    text, code = run.rows()[1:3]
    assert (text["modality"], text["passed"], text["tree_similarity"]) == ("text", None, None)
    assert (code["status"], code["passed"], code["tests_passed"]) == ("wrong_value", False, 1)


@pytest.mark.thorough
def test_tables_keep_missing_values_missing(run):
    pandas, polars = run.to_pandas(), run.to_polars()
    assert pandas["passed"].isna().sum() == polars["passed"].null_count() == len(pandas) / 2
    assert pandas["passed"].mean() == pytest.approx(polars["passed"].mean())
    assert run.to_pandas("chains")["passed"].tolist() == [True, False, False] * 2
    assert run.to_polars("tasks")["line"].to_list() == [12]


@pytest.mark.parametrize("name", ["run.jsonl", "run.jsonl.gz"])
def test_a_saved_run_loads_and_every_command_reads_it(run, tmp_path, name):
    run.save(path := tmp_path / name)
    assert Run.load(path).events == run.events
    assert json_from("compare", path, path)["loss_at_most"] == 0


@pytest.mark.parametrize("name", ["cycle", "probe", "rtce"])
def test_released_run_files_load_whole(name):
    path = STORED / f"{name}.jsonl.gz"
    assert len(Run.load(path).events) == len(gzip.decompress(path.read_bytes()).splitlines())


def test_a_torn_file_is_partial_and_a_damaged_one_names_its_line(run, tmp_path):
    run.save(path := tmp_path / "run.jsonl")
    whole = path.read_bytes()
    path.write_bytes(b"\xef\xbb\xbf" + whole.replace(b"\n", b"\r\n")[:-50])
    torn = Run.load(path)
    assert (torn.is_partial, torn.summary, torn.metrics["pass_at_1"]) == (True, None, None)
    path.write_bytes(whole.replace(b'{"step"', b'{"step', 1))
    with pytest.raises(ValueError, match="line 3"):
        Run.load(path)


def test_the_run_file_and_the_bar_follow_the_stream(client, model, tmp_path, capsys):
    model.script, out = DECAY, tmp_path / "run.jsonl"
    with pytest.raises(InvalidRequestError):
        client.study([DOUBLE], out=out, cycles=0)
    assert client.study([DOUBLE], out=out).events == Run.load(out).events
    assert "2 of 2 chains" in capsys.readouterr().err
    with pytest.raises(FileExistsError):
        client.study([DOUBLE], out=out)


def test_a_slip_in_an_option_is_named(client):
    with pytest.raises(TypeError, match="Is it 'cycles'"):
        client.study(cycle=1)
    with pytest.raises(ValueError, match="masking cannot be"):
        client.study(masking="some")


def test_a_notebook_shows_names_as_text(run):
    run.events[0].started.model.alias = "<script>"
    assert "&lt;script&gt;" in run._repr_html_()
    assert str(run.metrics["pass_at_1"]) in run._repr_html_()


@pytest.mark.thorough
def test_a_private_server_says_why_it_cannot_start():
    with pytest.raises(RuntimeError, match="no_such_setting"), private_server(no_such_setting=1):
        pass


def test_the_client_imports_nothing_but_grpc_and_protobuf():
    program = (
        "import sys, grpc, google.protobuf.json_format\n"
        "before = set(sys.modules)\n"
        "import driftloop\n"
        "new = {name.partition('.')[0] for name in set(sys.modules) - before}\n"
        "print(new - sys.stdlib_module_names)"
    )
    found = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout
    assert eval(found) <= {"driftloop", "google", "grpc"}


@pytest.mark.thorough
def test_the_report_names_the_functions_that_were_lost_or_never_written(client, model, tmp_path):
    vague = DOUBLE | {"id": "vague", "text": "This function returns zero"}
    paths = [tmp_path / "first.jsonl", tmp_path / "second.jsonl"]
    for path, script in zip(paths, (DECAY, DECAY | {"zero": DECAY["doubles"]}), strict=True):
        model.script = script
        client.study([DOUBLE, vague], out=path, no_cache=True)
    report(paths[0])
    lost, _, unwritten = Page(paths[0].with_suffix(".html")).text.partition("Never written")
    for shown in ("2 functions", "shop/<b>.py:12", "squares n", "[double(n)]", "expected [1554]"):
        assert shown in lost
    assert unwritten.startswith(" from the docstring: 1 function")
    report(*paths)
    assert "Never written" not in Page(paths[0].with_suffix(".html")).text


def test_typescript_saves_loads_and_has_null_for_what_was_not_measured(server, run, tmp_path):
    run.save(path := tmp_path / "run.jsonl")
    path.with_suffix(".torn").write_bytes(path.read_bytes()[:-50])
    body = f"""
        const {{ Run }} = await import("driftloop-client");
        const run = await Run.load({str(path)!r});
        await run.save({str(path)!r} + ".gz");
        const torn = await Run.load({str(path.with_suffix(".torn"))!r});
        const names = ["retention", "reading_gap", "constructor"];
        return [names.map((name) => run.metric(name)), torn.isPartial, torn.metric("retention")];
    """
    figure = run.metrics["retention"]._asdict()
    assert result_of(server.address, body) == [[figure, None, None], True, None]
    assert Run.load(f"{path}.gz").events == run.events


def test_java_can_name_a_class_for_each_file_of_the_proto():
    """It names one for the file, and avoids only the messages of that same file."""
    kinds = [each for each in vars(messages).values() if isinstance(each, type)]
    files = {kind.__name__: kind.DESCRIPTOR.file for kind in kinds}
    for file in set(files.values()):
        name = Path(file.name).stem.title().replace("_", "")
        assert files.get(file.GetOptions().java_outer_classname or name, file) is file
