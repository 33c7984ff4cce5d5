"""Compares `driftloop check` with the official harnesses, on references with one change each.

The peers have no real sandbox, so only these mechanical variants of public solutions go to them.
With `--wasm` it compares the WebAssembly sandbox with the kernel's instead.
"""

import ast
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import sandbox_peers as peers

MUTANTS_A_TASK = 4
WASM = "--wasm" in sys.argv
SWAPS = {
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.FloorDiv: ast.Div,
    ast.Div: ast.FloorDiv,
    ast.And: ast.Or,
    ast.Or: ast.And,
    ast.Lt: ast.LtE,
    ast.LtE: ast.Lt,
    ast.Gt: ast.GtE,
    ast.GtE: ast.Gt,
    ast.Eq: ast.NotEq,
}


def mutate(node):
    """Changes the node, and says whether it could."""
    match node:
        case ast.BinOp(op=op) | ast.BoolOp(op=op) if type(op) in SWAPS:
            node.op = SWAPS[type(op)]()
        case ast.Compare(ops=[op]) if type(op) in SWAPS:
            node.ops = [SWAPS[type(op)]()]
        case ast.Constant(value) if type(value) is int:
            node.value += 1
        case _:
            return False
    return True


def mutants(code, from_line):
    places = [
        place
        for place, node in enumerate(list(ast.walk(ast.parse(code))))
        if getattr(node, "lineno", 0) >= from_line and mutate(node)
    ]
    for place in random.Random(code).sample(places, min(len(places), MUTANTS_A_TASK)):
        tree = ast.parse(code)
        mutate(list(ast.walk(tree))[place])
        yield ast.unparse(tree)


def humaneval(problem):
    return lambda code: peers.human_eval_passes(problem | {"prompt": ""}, code)


def humaneval_plus(problem):
    answers = peers.evalplus_answers(problem, problem["base_input"] + problem["plus_input"])
    return lambda code: peers.evalplus_passes(problem | {"prompt": ""}, code, answers)


def mbpp_plus(problem):
    answers = peers.evalplus_answers(problem, peers.mbpp_plus_inputs(problem))
    return lambda code: peers.evalplus_passes(problem | {"prompt": ""}, code, answers)


def mbpp(problem):
    """Returns a judge that runs the assert lines after the program, as MBPP has no harness."""
    lines = [*problem["test_imports"], *problem["test_list"], "def check(_): pass"]
    return humaneval(problem | {"test": "\n".join(lines), "entry_point": "None"})


def our_verdicts(tasks, samples, *flags):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "samples.jsonl")
        path.write_text(json.dumps(samples))
        command = ["check", tasks, "--solutions", path, "--verbatim", "--json", *flags]
        command += ["--cpu-seconds=0.2"] * WASM  # endless loops would take most of the time
        printed = subprocess.check_output([sys.executable, "-m", "driftloop_server", *command])
    return json.loads(printed)["results"]


def compare(name, official, *other_layouts):
    path, samples, theirs = peers.reference_file(name), [], []
    for problem in peers.records(path):
        prompt = "" if "code" in problem else problem["prompt"]
        reference = problem.get("code") or prompt + problem["canonical_solution"]
        passes = (lambda _: None) if WASM else official(problem)
        for code in mutants(reference, from_line=prompt.count("\n") + 1):
            samples.append({"task_id": problem["task_id"], "solution": code})
            theirs.append(passes(code))
    for layout in (name, *other_layouts):
        tasks = peers.reference_file(layout)
        ours = our_verdicts(tasks, samples, "--sandbox", "wasm" if WASM else "kernel")
        if WASM:
            theirs = [each["passed"] for each in our_verdicts(tasks, samples, "--sandbox=kernel")]
        differing = [our for our, their in zip(ours, theirs, strict=True) if our["passed"] != their]
        print(f"{layout}: {len(ours)} programs, {sum(theirs)} pass there, {len(differing)} differ")
        for our in differing:
            print(f"  {our['task_id']}: here {our['status']} {our['detail']}", flush=True)


BENCHMARKS = {
    "humaneval": ("HumanEval.jsonl.gz", humaneval),
    "humaneval+": ("HumanEvalPlus-Mini-v0.1.10.jsonl.gz", humaneval_plus),
    "mbpp": ("MBPP-S.jsonl.gz", mbpp),
    "mbpp+": ("MbppPlus.jsonl.gz", mbpp_plus, "MbppPlus-OriginFmt.jsonl.gz"),
}

if __name__ == "__main__":
    for benchmark in [name for name in sys.argv[1:] if name != "--wasm"] or BENCHMARKS:
        compare(*BENCHMARKS[benchmark])
