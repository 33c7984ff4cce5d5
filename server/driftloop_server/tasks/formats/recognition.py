"""Tells a record's format by its fields, and refuses one that would be read only in part."""

from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

from driftloop_server.core.errors import BadFileError
from driftloop_server.core.task import DEFAULT_LANGUAGE, Task
from driftloop_server.languages import LANGUAGES, language_named
from driftloop_server.languages.trees.language import TreeLanguage
from driftloop_server.tasks.formats import humaneval_x
from driftloop_server.tasks.formats.evalplus import EvalPlusTask
from driftloop_server.tasks.formats.humaneval import (
    HUMANEVAL_X_ID,
    HumanEvalTask,
    IdentityChainTask,
)
from driftloop_server.tasks.formats.mbpp import MbppTask
from driftloop_server.tasks.formats.native import NativeTask


class _Format(NamedTuple):
    """A record with any of the `telling` fields is read by `fields`.

    The `spare` ones only repeat what the format holds in other fields.
    """

    name: str
    telling: set[str]
    fields: type[EvalPlusTask | HumanEvalTask | IdentityChainTask | MbppTask | NativeTask]
    spare: tuple[str, ...] = ()


_NATIVE = _Format("driftloop's own format", set(), NativeTask)
# The first that fits reads the record. A new format gets one line here.
_FORMATS = (
    _Format("EvalPlus's format", {"base_input", "plus_input"}, EvalPlusTask, ("test",)),
    _Format("MBPP's format", {"test_list"}, MbppTask),
    _Format("IdentityChain's format", {"problem", "function_name"}, IdentityChainTask),
    _Format("HumanEval's format", {"test", "canonical_solution"}, HumanEvalTask),
)
# Each of these changes what passes, so a format that does not read one must not ignore it.
_DECISIVE = {
    *("test", "tests", "test_list", "base_input", "plus_input", "atol", "rtol", "tolerance"),
    *("test_imports", "test_setup", "test_setup_code", "import", "script_setup", "input_setup"),
}
# Each is known by all of its fields.
_UNSUPPORTED = {
    "APPS or TACO": {"input_output", "solutions"},
    "BigCodeBench": {"complete_prompt", "instruct_prompt"},
    "ClassEval": {"skeleton", "class_name"},
    "CodeContests": {"public_tests", "private_tests"},
    "CRUXEval": {"code", "input", "output"},
    "DS-1000": {"code_context", "reference_code"},
    "LiveCodeBench": {"question_content", "public_test_cases"},
    "MultiPL-E": {"stop_tokens", "tests", "prompt"},
    "SWE-bench": {"instance_id", "patch"},
}
# A file of samples, or of a benchmark that is refused, must be read far enough to say so.
FIELD_NAMES = dict.fromkeys(
    chain(
        *(each.fields.model_fields for each in (_NATIVE, *_FORMATS)),
        *_UNSUPPORTED.values(),
        ("completion", "solution", "generation"),
    )
).keys()
_SPELLINGS = {alias: language.name for language in LANGUAGES for alias in language.aliases}


def read_task(record: dict[str, Any]) -> Task:
    """Reads one record, or raises a BadRequestError or a ValidationError."""
    for benchmark, fields in _UNSUPPORTED.items():
        if fields <= record.keys() and not _is_native(record):
            raise BadFileError(
                f"this is a task of {benchmark}, which driftloop does not support. It reads "
                "HumanEval, MBPP, their EvalPlus versions, and tasks that test one function"
            )
    if not _is_native(record) and _is_sample(record):
        raise BadFileError("this is a sample, not a task. Samples go with --solutions")
    language = language_named(_language_name(record))
    given = {name for name, value in record.items() if value not in ("", [], "[]", 0)}
    fitting = (each for each in _FORMATS if each.telling & given or each.telling <= record.keys())
    chosen = _NATIVE if _is_native(record) else next(fitting, _NATIVE)
    if ignored := (given & _DECISIVE) - {*chosen.fields.model_fields, *chosen.spare}:
        raise BadFileError(
            f"`{min(ignored)}` would be ignored, since the other fields are those of {chosen.name}"
        )
    if language.name != DEFAULT_LANGUAGE and chosen.fields not in (NativeTask, HumanEvalTask):
        raise BadFileError(f"its language is {language.title}, but {chosen.name} holds only Python")
    read = chosen.fields.model_validate(record)
    if isinstance(read, HumanEvalTask) and isinstance(language, TreeLanguage):
        return replace(humaneval_x.task_from(read, language), language=language.name)
    return replace(read.task(), language=language.name)


def _is_native(record: dict[str, Any]) -> bool:
    return record.keys() >= {"text", "code", "tests"}


def _is_sample(record: dict[str, Any]) -> bool:
    has_reply = record.keys() & {"completion", "solution", "generation"}
    return bool(has_reply) and not record.keys() & {"test", "test_list", "tests", "base_input"}


def _language_name(record: dict[str, Any]) -> str:
    in_id = HUMANEVAL_X_ID.fullmatch(str(record.get("task_id", "")))
    named = record.get("language") or record.get("lang") or (in_id and in_id[1])
    name = str(named or DEFAULT_LANGUAGE).strip().lower()
    return _SPELLINGS.get(name, name)
