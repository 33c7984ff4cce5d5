"""Calls human-eval and EvalPlus as their own commands call them."""

import copy
import gzip
import json
import os
import sys
import time
from pathlib import Path
from unittest.mock import Mock


def reference_file(name):
    folder = os.environ.get("DRIFTLOOP_REFERENCE_DATA")
    if not folder:
        raise SystemExit("Set DRIFTLOOP_REFERENCE_DATA, as docs/contributing.md describes.")
    return Path(folder, name)


def records(path):
    with gzip.open(path, "rt") as lines:
        return [json.loads(line) for line in lines]


def human_eval_passes(problem, completion):
    from human_eval.execution import check_correctness

    return check_correctness(problem, completion, timeout=3.0)["passed"]


def stand_in_for_downloads():
    """EvalPlus's loader imports these only to download the data, and to name its cache."""
    sys.modules.update(dict.fromkeys(["appdirs", "datasets", "tempdir", "wget"], Mock()))


def mbpp_plus_inputs(problem):
    stand_in_for_downloads()
    from evalplus.data.mbpp import mbpp_deserialize_inputs

    inputs = [*problem["base_input"], *problem["plus_input"]]
    return mbpp_deserialize_inputs(problem["task_id"], inputs)


def evalplus_answers(problem, inputs):
    """Returns the inputs, and the reference's values and times, which EvalPlus computes once."""
    from evalplus.eval._special_oracle import MBPP_OUTPUT_NOT_NONE_TASKS

    exec(problem["prompt"] + problem["canonical_solution"], namespace := {})
    values, seconds = [], []
    for arguments in copy.deepcopy(inputs):
        began = time.perf_counter()
        values.append(namespace[problem["entry_point"]](*arguments))
        seconds.append(time.perf_counter() - began)
    if problem["entry_point"] in MBPP_OUTPUT_NOT_NONE_TASKS:
        values = [value is not None for value in values]
    return inputs, values, seconds


def evalplus_passes(problem, completion, answers):
    from evalplus.eval import PASS, untrusted_check

    inputs, values, seconds = answers
    code, name, atol = problem["prompt"] + completion, problem["entry_point"], problem["atol"]
    dataset = problem["task_id"].partition("/")[0].lower()
    status, _ = untrusted_check(dataset, code, inputs, name, values, atol, seconds, True)
    return status == PASS


def evalplus_evaluate(tasks, samples, cache, cores):
    """Does what `evalplus.evaluate --dataset mbpp` does, and ends the process."""
    os.environ["MBPP_OVERRIDE_PATH"] = tasks
    stand_in_for_downloads()
    sys.modules["appdirs"].user_cache_dir.return_value = cache
    sys.modules.update(dict.fromkeys(["evalplus.codegen", "termcolor"], Mock()))
    from evalplus.evaluate import evaluate

    evaluate("mbpp", samples, parallel=int(cores))
    os._exit(0)  # or one of its threads would sleep on for up to 20 s


if __name__ == "__main__":
    evalplus_evaluate(*sys.argv[1:])
