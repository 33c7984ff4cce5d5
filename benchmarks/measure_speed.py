"""Times Measure on a warm server: one call at a time, and then all in a stream.

The functions are generated, and each has one call as its only example. No reply is cached.
"""

import argparse
import json
import time
from statistics import median

from driftloop import Client
from driftloop import messages as m
from driftloop_server.core.settings import QUICK_START_MODEL
from processes import serving
from stores import fetch


def make_requests(client: Client, count: int, seed: int) -> list[m.MeasureRequest]:
    wanted = m.TaskSet(generate={"count": count, "seed": seed, "difficulty": 2})
    return [
        m.MeasureRequest(
            code=f"{task.code}\n\nprint({task.entry_point}({task.tests[0].input}))\n",
            entry_point=task.entry_point,
            no_cache=True,
        )
        for task in client.list_tasks(m.ListTasksRequest(task_set=wanted))
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=QUICK_START_MODEL)
    parser.add_argument("--functions", type=int, default=96)
    parser.add_argument("--every", type=int, default=5, help="Time every Nth one alone too.")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    flags = "--model", options.model, "--http-listen", "127.0.0.1:0"
    with serving(*flags) as server, Client(server.address) as client:
        requests = make_requests(client, options.functions, options.seed)
        over_grpc, over_http = list[float](), list[float]()
        for request in requests[:: options.every]:
            began = time.monotonic()
            found = client.measure(request)
            over_grpc.append(time.monotonic() - began)
            fields = {"code": request.code, "entry_point": request.entry_point, "no_cache": True}
            answer = fetch(f"{server.url}/driftloop.v1.CycleService/Measure", fields)
            over_http.append(time.monotonic() - began - over_grpc[-1])
            if json.loads(answer.body)["program"] != found.program:
                raise SystemExit(f"HTTP gave another answer for {request.entry_point}")
        began = time.monotonic()
        streamed = list(client.measure_many(requests))
        each = (time.monotonic() - began) / len(streamed)
    for name, seconds in {"gRPC": over_grpc, "HTTP": over_http}.items():
        print(f"One call over {name}: median {median(seconds):.2f} s, most {max(seconds):.2f} s")
    ratio = sum(over_grpc) / len(over_grpc) / each
    print(f"In a stream: {each:.2f} s a function, which is {ratio:.1f} times the rate")
    errors = sum(found.HasField("error") for found in streamed)
    tokens = median(found.usage.reply_tokens for found in streamed)
    print(f"Of {len(streamed)}, {errors} could not be measured. Median reply tokens: {tokens}")


if __name__ == "__main__":
    main()
