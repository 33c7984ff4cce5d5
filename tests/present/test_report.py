import base64
from xml.etree import ElementTree

import pytest

from doubling import DECAY, request, task
from driftloop import messages as m
from pages import Page, report, rows_of
from processes import driftloop, error_from

MARKUP = "<script>alert(1)</script><img src=x onerror=alert(2)>$\\frac{"
FORMULA = '=HYPERLINK("x"), \n' + MARKUP


@pytest.fixture
def run(model, record):
    model.script = DECAY | {"": " doubles n"}
    faceted = task(tests=[m.Test(input="0", facet="zero"), m.Test(input="777", facet="large")])
    return record("run.jsonl", request([faceted, task(id="other")], controls=True))


def test_the_page_leads_with_the_verdict_and_shows_where_a_behaviour_was_lost(run, tmp_path):
    report(run, "--out", tmp_path / "page.html", "--metrics-csv", tmp_path / "metrics.csv")
    page = Page(tmp_path / "page.html")
    assert page.text.index("Inconclusive") < page.text.index("What each round trip loses")
    for shown in ("large", "777", "returned 603729, expected 1554", "+    return n * n"):
        assert shown in page.text
    assert ("div", {"class": "step code lost"}) in page.tags
    links = [
        value for _, each in page.tags for key, value in each.items() if key in ("src", "href")
    ]
    assert {link[:5] if link[0] != "#" else "#" for link in links} == {"data:", "#"}
    figures = {
        (r["name"], r["facet"], r["n"]): r["value"] for r in rows_of(tmp_path / "metrics.csv")
    }
    assert (figures["pass_at_1", "", ""], figures["facet_survival", "large", "1"]) == ("1.0", "0.0")


@pytest.mark.thorough
def test_runs_overlay_and_unlike_ones_carry_a_warning(run, record):
    report(run, record("short.jsonl", request(cycles=1, starts=[m.MODALITY_CODE])))
    page = Page(run.with_suffix(".html"))
    assert "`cycles` is 3 in run.jsonl and 1 in short.jsonl" in page.text
    source = next(each["src"] for _, each in page.tags if "drift" in each.get("alt", ""))
    chart = "".join(ElementTree.fromstring(base64.b64decode(source.split(",")[1])).itertext())
    assert {"run.jsonl", "short.jsonl"} <= set(chart.split())


def test_markup_and_formulas_stay_text(model, record, tmp_path):
    model.script = {"```": FORMULA, "": f"\n    raise ValueError({MARKUP!r})"}
    hostile = task(id="@" + MARKUP, tests=[m.Test(input="1", facet="-" + MARKUP)])
    study = request([hostile], prompts={"describe": {"message": f"```$code {MARKUP[:25]}"}})
    outputs = "--out", tmp_path / "p", "--csv", tmp_path / "s", "--metrics-csv", tmp_path / "m"
    report(record("<script>$\\frac{$", study), *outputs)
    page = Page(tmp_path / "p")
    assert FORMULA in page.text
    assert [tag for tag, each in page.tags if tag == "script" or "onerror" in each] == []
    steps = rows_of(tmp_path / "s")
    assert "'" + FORMULA in [step["content"] for step in steps]
    assert {step["task_id"] for step in steps} == {"'@" + MARKUP}
    assert {row["facet"] for row in rows_of(tmp_path / "m")} == {"", "'-" + MARKUP}


def test_a_report_never_replaces_its_run_and_refuses_other_files(run, tmp_path):
    before = run.read_bytes()
    assert "would lose" in driftloop("report", run, "--out", run).stderr
    assert "holds other work" in driftloop("report", "--csv", run, __file__).stderr
    assert run.read_bytes() == before
    (tasks := tmp_path / "tasks.jsonl").write_text('{"id": "a"}')
    assert "tasks.jsonl, line 1: this is not a run file" in error_from("report", tasks)
