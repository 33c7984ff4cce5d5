"""Makes the task of a function that a caller sent. This runs in a worker process of the server."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path

from driftloop import messages
from driftloop_sandbox import Sandbox, Status
from driftloop_server.core.errors import BadRequestError, BadTaskError
from driftloop_server.core.settings import Settings
from driftloop_server.core.task import Task, Test
from driftloop_server.core.words import first_few
from driftloop_server.languages.python.members import Kind
from driftloop_server.languages.python.module import Module
from driftloop_server.languages.python.syntax import Function, list_names, parse
from driftloop_server.own_code.branches import Tracer
from driftloop_server.own_code.functions import PublicFunction, public_functions
from driftloop_server.own_code.linking import Linker
from driftloop_server.own_code.making import set_up_worker
from driftloop_server.own_code.naming import plain_name
from driftloop_server.own_code.reasons import NoInputsError, SkippedError
from driftloop_server.own_code.recording import RecordedCall
from driftloop_server.own_code.sent_task import SentTask
from driftloop_server.own_code.shown_calls import ShownCall, find_calls_in_code, find_calls_in_text
from driftloop_server.own_code.sources import Project, SourceFile
from driftloop_server.own_code.strength import measure_strength
from driftloop_server.own_code.task_maker import TaskMaker, bench_for, read_docstring
from driftloop_server.own_code.trials import Trial, went_well
from driftloop_server.runs.conversion import from_message
from driftloop_server.runs.records import one_line
from driftloop_server.tasks.validation import validate_task

_ROOT = Path("sent")
_DRIVER = re.compile(r"main|test_.*")
_MOST_CALLS = 100


def make_task(request: messages.MeasureRequest, settings: Settings) -> SentTask:
    """The task's text is the description to judge, or else the function's name."""
    project = _read_project(request)
    [file] = project.wanted
    tree, linker = file.tree(), Linker(project)
    functions = public_functions(project, linker, with_private=True)
    function = _choose_function(functions, request.entry_point)
    name = _name_function(function)
    text = request.text or name
    if request.docstring and not (text := read_docstring(function.definition)):
        raise BadTaskError(f"{name} has no docstring to judge")
    sandbox = get_sandbox(settings)
    in_code, in_text = list[ShownCall](), list[ShownCall]()
    if function.kind in (Kind.FUNCTION, Kind.STATIC_METHOD):  # any other takes its object too
        in_code += islice(find_calls_in_code(tree, name), _MOST_CALLS)
        in_text += islice(find_calls_in_text(request.text, name), _MOST_CALLS)
    if request.tests:
        if function.owner:
            raise BadTaskError(
                f"`tests` go with a function, and {name} is a method. Leave them out"
            )
        tests = tuple(from_message(Test, test) for test in request.tests)
        task = Task(id=name, text=text, code=file.read(), entry_point=name, tests=tests)
        validate_task(task)
        task, notes = _with_strength(task, sandbox)
    else:
        calls = [RecordedCall(call.arguments) for call in (*in_code, *in_text)]
        maker = TaskMaker(linker, sandbox, {function.id: calls}, seed=0)
        try:
            made = maker.make(function, request.text)
        except SkippedError as error:
            reason = str(error)
            if isinstance(error, NoInputsError):
                reason = f"{error.lack}. Add a doctest, or give tests"
            raise BadTaskError(f"no tests can be grown for {name}: {reason}") from None
        task = replace(made.task, id=name, text=text)
        notes = [*linker.problems.values(), *made.notes]
    if failed := _find_false_example(in_code, task, sandbox):
        notes.append(f"it fails its own assertion, as {failed.call} {failed.detail}")
    return SentTask(task, notes, _find_false_example(in_text, task, sandbox))


@cache
def get_sandbox(settings: Settings) -> Sandbox:
    return set_up_worker(settings, settings.cache_folder / "hypothesis")


def _read_project(request: messages.MeasureRequest) -> Project:
    code = request.code.removeprefix("\ufeff")
    if re.match(r"\s*^[ \t]+(def |@)", code, re.MULTILINE):  # it was cut out of a class or a test
        code = textwrap.dedent(code)
    project = Project()
    project.add(SourceFile(_place(request.path or "snippet.py"), _ROOT, True, code))
    for module in request.modules:
        project.add(SourceFile(_place(module.name), _ROOT, False, module.content))
    return project


def _place(path: str) -> Path:
    if not re.fullmatch(r"([^/\\:.]+/)*[^/\\:.][^/\\:]*\.py", path):
        raise BadRequestError(f"a module's path must be like shop/prices.py, not {path[:80]!r}")
    return _ROOT / path


def _name_function(function: PublicFunction) -> str:
    return function.id.removeprefix(f"{function.module}.")


def _choose_function(functions: Sequence[PublicFunction], name: str) -> PublicFunction:
    by_name = {_name_function(function): function for function in functions}
    if not by_name:
        raise BadTaskError("the code has no function or method")
    if name in by_name:
        return by_name[name]
    if name:
        raise BadTaskError(
            f"the code has no function or method {name[:80]!r}, but {first_few([*by_name])}"
        )
    wanted = {name: each for name, each in by_name.items() if not _DRIVER.fullmatch(name)}
    called = {
        plain_name(symbol)
        for function in wanted.values()
        for symbol in set(list_names(function.definition)) - {function.definition.name}
    }
    outer = [each for each in wanted if not each.startswith("_") and each not in called]
    outer = [each for each in outer if not by_name[each].owner] or outer
    if len(choices := outer or [*wanted] or [*by_name]) > 1:
        raise BadTaskError(f"name the function to measure, as the code has {first_few(choices)}")
    return by_name[choices[0]]


def _find_false_example(
    calls: Sequence[ShownCall], task: Task, sandbox: Sandbox
) -> messages.FailedCall | None:
    claims = [call for call in calls if call.value is not None]
    trials = [Trial(f"candidate({claim.arguments})", claim.value) for claim in claims]
    for claim, result in zip(claims, bench_for(task, sandbox).run(trials), strict=True):
        if result.status in (Status.WRONG_VALUE, Status.EXCEPTION):
            return messages.FailedCall(
                call=one_line(f"{task.id}({claim.arguments})"),
                expected=one_line(str(claim.value)),
                returned=one_line(str(result.value)) if result.value else None,
                detail=one_line(result.detail),
            )
    return None


def _with_strength(task: Task, sandbox: Sandbox) -> tuple[Task, list[str]]:
    """Leaves the strength out for scripts, and for tests that are too slow to try many times."""
    if any(test.script for test in task.tests):
        return task, []
    bench = bench_for(task, sandbox)
    sources = (test.expression or f"candidate({test.input}\n)" for test in task.tests)
    answered = bench.answered(list(map(Trial.of, sources)))
    if not all(went_well(result) for _, result in answered):
        return task, []
    needed = Module(parse(task.code).body).definitions_for({task.entry_point})
    functions = [each for each in needed if isinstance(each, Function)]
    measured = sorted(functions, key=lambda each: each.name != task.entry_point)
    tracer = Tracer(bench, {each.name for each in measured})
    trials = [trial for trial, _ in answered]
    strength, notes = measure_strength(bench, tracer, trials, measured, seed=0)
    return replace(task, test_strength=strength), notes
