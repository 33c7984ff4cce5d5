"""Times Measure on a warm server: one call at a time, and then all in a stream.

The functions are generated, and each has one call as its only example. No reply is cached, and no
function comes twice, since the engine would draft its replies from the earlier ones.
"""

import argparse
import time
from statistics import fmean, median
from subprocess import Popen

from driftloop import Client
from driftloop import messages as m
from driftloop.run_file import message_to_dict
from driftloop_server.core.settings import QUICK_START_MODEL
from processes import WORKER, children_of, serving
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


def count_model_seconds(server: Popen[str]) -> float:
    return sum(sum(worker.cpu_times()[:2]) for worker in children_of(server, WORKER))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=QUICK_START_MODEL)
    parser.add_argument("--alone", type=int, default=12, help="Functions for each interface.")
    parser.add_argument("--streamed", type=int, default=96)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    flags = "--model", options.model, "--http-listen", "127.0.0.1:0"
    with serving(*flags) as server, Client(server.address) as client:
        requests = make_requests(client, 2 * options.alone + options.streamed, options.seed)
        over_grpc, over_http = list[float](), list[float]()
        for _ in range(options.alone):
            began = time.monotonic()
            client.measure(requests.pop())
            over_grpc.append(time.monotonic() - began)
            began, fields = time.monotonic(), message_to_dict(requests.pop())
            answer = fetch(f"{server.url}/driftloop.v1.CycleService/Measure", fields)
            over_http.append(time.monotonic() - began)
            if answer.status != 200:
                raise SystemExit(answer.body.decode())
        began, model_before = time.monotonic(), count_model_seconds(server.process)
        streamed = list(client.measure_many(requests))
        each = (time.monotonic() - began) / len(streamed)
        in_the_model = (count_model_seconds(server.process) - model_before) / len(streamed)
    for name, seconds in {"gRPC": over_grpc, "HTTP": over_http}.items():
        print(f"One call over {name}: median {median(seconds):.2f} s, most {max(seconds):.2f} s")
    ratio = fmean(over_grpc + over_http) / each
    print(f"In a stream: {each:.2f} s a function, which is {ratio:.1f} times the rate")
    print(f"The model took {in_the_model:.2f} s of CPU time for each")
    errors = sum(found.HasField("error") for found in streamed)
    tokens = median(found.usage.reply_tokens for found in streamed)
    print(f"Of {len(streamed)}, {errors} could not be measured. Median reply tokens: {tokens}")


if __name__ == "__main__":
    main()
