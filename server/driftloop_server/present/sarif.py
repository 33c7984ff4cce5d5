"""Writes the findings on a user's own functions as SARIF 2.1.0, which code review tools show."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from driftloop_server.present.page import findings
from driftloop_server.present.results.survival import FailedProgram
from driftloop_server.runs.run import RunRecord

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
BEGINNING = r'\{\s*"\$schema": "[^"]*sarif[^"]*",[^$]{0,120}"name": "driftloop"'
_LOST, _UNWRITABLE = "meaning-lost", "not-written-from-docstring"
_RULES = {
    _LOST: ("warning", "A model described this function, and wrote from that one that differs."),
    _UNWRITABLE: ("note", "No model wrote a passing program from this function's docstring."),
}
_LONGEST_TEXT = 1500


def to_sarif(runs: Sequence[RunRecord], locate: Callable[[str], str]) -> str:
    """`locate` turns a task's file into its path from the root of the repository."""
    rules = [
        {"id": id_, "shortDescription": {"text": text}, "defaultConfiguration": {"level": level}}
        for id_, (level, text) in _RULES.items()
    ]
    driver = {"name": "driftloop", "version": version("driftloop"), "rules": rules}
    results = [
        _write_result(rule, finding, explanation, locate(finding.task.defined_at.file))
        for rule, finding, explanation in _list_findings(runs)
    ]
    run = {"tool": {"driver": driver}, "results": results}
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _list_findings(runs: Sequence[RunRecord]) -> Iterator[tuple[str, FailedProgram, str]]:
    """Gives a function once under each rule, however many runs lost it."""
    lost = {each.task.id: each for each in findings.lost_meanings(runs)}
    for finding in filter(_has_a_place, lost.values()):
        lead = f"{finding.task.id} lost its meaning on a round trip."
        yield _LOST, finding, f"{lead} The model described it so:\n\n{finding.text}"
    for finding in filter(_has_a_place, findings.unwritable(runs)):
        lead = f"{finding.task.id} was never written from its docstring."
        yield _UNWRITABLE, finding, f"{lead} That may leave something out."


def _has_a_place(finding: FailedProgram) -> bool:
    return finding.task.HasField("defined_at")


def _write_result(rule: str, finding: FailedProgram, explanation: str, path: str) -> dict[str, Any]:
    task, loss = finding.task, finding.loss
    failure = f"{loss.call[-_LONGEST_TEXT:]}\n{loss.outcome}".strip()
    place = {
        "artifactLocation": {"uri": quote(path), "uriBaseId": "%SRCROOT%"},
        "region": {"startLine": max(1, task.defined_at.line)},
    }
    return {
        "ruleId": rule,
        "level": _RULES[rule][0],
        "message": {"text": _escape(f"{explanation[:_LONGEST_TEXT]}\n\n{failure}")},
        "locations": [
            {"physicalLocation": place, "logicalLocations": [{"fullyQualifiedName": task.id}]}
        ],
        "partialFingerprints": {"function/v1": hashlib.sha256(task.id.encode()).hexdigest()[:32]},
    }


def _escape(text: str) -> str:
    """In a message, SARIF reads `[a](b)` as a link and `{0}` as a place for an argument."""
    without_links = re.sub(r"\[([^\[\]]*)\](?=\()", r"\\[\1\\]", text)
    return re.sub(r"\{\d+\}", r"{\g<0>}", without_links)
