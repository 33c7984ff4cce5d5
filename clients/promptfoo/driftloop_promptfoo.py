"""Gives promptfoo a provider and an assertion. Both need driftloop-client and a driftloop server.

A test's var `task` has `code`, `entry_point` and `tests`. The prompt is the task's text.
"""

import json
import os
from typing import Any

from google.protobuf.json_format import MessageToDict, ParseDict

from driftloop import Client, DriftloopError, messages


def call_api(prompt: str, options: dict[str, Any], context: dict[str, Any]) -> dict[str, Any]:
    """Returns the last program of a chain that starts from the prompt, or "" if the chain broke."""
    config = options.get("config") or {}
    request = messages.RunCycleRequest(
        task=_task(context, prompt),
        options=messages.Options(model=config.get("model", ""), cycles=config.get("cycles")),
    )
    try:
        with _client() as client:
            *events, last = client.run_cycle(request)
    except DriftloopError as error:
        return {"error": str(error)}
    if last.summary.set_aside:
        return {"error": last.summary.set_aside[0].reason}
    steps = [event.step for event in events if event.HasField("step")]
    chain = events[-1].chain_finished
    # A chain stops where it starts to repeat itself, so the last program may be an earlier one.
    programs, n = steps[1::2], events[0].started.cycles
    while n >= len(programs) and chain.HasField("orbit"):
        n -= chain.orbit.period
    return {
        "output": "" if chain.HasField("failure") else programs[n].content,
        "metadata": {
            "steps": [step.content for step in steps],
            "chain": MessageToDict(chain, preserving_proto_field_name=True),
        },
    }


def get_assert(output: str, context: dict[str, Any]) -> dict[str, Any]:
    """Passes if the program in the output, from any provider, passes every test in the sandbox."""
    task = _task(context, "Not shown to a model.")
    sample = json.dumps({"task_id": task.id, "solution": output})
    request = messages.CheckRequest(
        task_set=messages.TaskSet(tasks=[task]), solutions=messages.File(content=sample.encode())
    )
    with _client() as client:
        _, checked, last = client.check(request)
    if last.summary.set_aside:
        raise ValueError(last.summary.set_aside[0].reason)
    result = checked.result
    reason = result.detail or messages.Status.Name(result.status)
    return {"pass": result.passed, "score": float(result.passed), "reason": reason}


def _task(context: dict[str, Any], text: str) -> messages.Task:
    return ParseDict(context["vars"]["task"] | {"id": "task", "text": text}, messages.Task())


def _client() -> Client:
    address = os.environ.get("DRIFTLOOP_SERVER")
    return Client(address) if address else Client()
