"""Loopback stand-ins for OpenAI-compatible servers, built from their docs and their error reports.

Each provider is a function from a request's fields and the model's answer to a response.
"""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

THOUGHT, THOUGHT_TOKENS = "SECRET ```python\ndef func(n):\n    return 0\n```", 2000
STANDARD = {"model", "messages", "temperature", "top_p", "seed", "reasoning_effort"}
STANDARD |= {"max_tokens", "max_completion_tokens"}


class Server(ThreadingHTTPServer):
    request_queue_size = 64


@contextmanager
def serving(respond):
    """`respond` takes a request's fields, and returns a status, a body and perhaps headers."""
    seen = SimpleNamespace(requests=[], headers=[], answered=[], respond=respond)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            fields = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            seen.requests.append(fields)
            seen.headers.append(self.headers)
            status, body, *headers = seen.respond(fields)
            seen.answered += [fields] * (status == 200)
            with suppress(ConnectionError):  # its caller may have been cancelled
                self.send_response(status)
                for name, value in (headers or [{}])[0].items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        seen.url = f"http://127.0.0.1:{server.server_port}/v1"
        try:
            yield seen
        finally:
            server.shutdown()


def doubler(fields):
    """Answers as a chat model that loses nothing of the task `double`."""
    if "Complete this" in fields["messages"][0]["content"]:
        return "Here:\n```python\ndef func(n):\n    return n * 2\n```"
    return "This function doubles n"


def completion(content="So", reason="stop", usage=None, message=None, **more):
    choice = {"message": {"content": content, **(message or {})}, "finish_reason": reason}
    usage = usage or {"prompt_tokens": 20, "completion_tokens": 9}
    return 200, {"choices": [choice], "usage": usage, **more}


def refusal(message, status=400, **more):
    return status, {"error": {"message": message, **more}}


def _thinking(fields, thinks):
    """Returns the answer, the finish reason and the tokens of reasoning that the limit allows."""
    limit = fields.get("max_completion_tokens", fields.get("max_tokens"))
    if thinks and limit <= THOUGHT_TOKENS:
        return None, "length", limit
    return doubler(fields), "stop", THOUGHT_TOKENS * thinks


def _usage(answer, thought, **more):
    return {"prompt_tokens": 20, "completion_tokens": 9 * bool(answer) + thought, **more}


def openai_reasoning(fields):
    for name in sorted(fields.keys() - STANDARD):
        return refusal(f"Unknown parameter: '{name}'.", param=name, code="unknown_parameter")
    if "max_tokens" in fields:
        use = "Use 'max_completion_tokens' instead."
        return refusal(f"Unsupported parameter: 'max_tokens' is not supported here. {use}")
    if fields.get("temperature", 1) != 1:
        return refusal("Unsupported value: 'temperature' does not support 0 with this model.")
    if "top_p" in fields:
        return refusal("Unsupported parameter: 'top_p' is not supported with this model.")
    answer, reason, thought = _thinking(fields, fields.get("reasoning_effort") != "none")
    usage = _usage(answer, thought, completion_tokens_details={"reasoning_tokens": thought})
    return completion(answer or "", reason, usage, model="o-2026-01", system_fingerprint="fp_1")


def claude(fields):
    """It ignores what it does not know, and does not return its reasoning."""
    thinks = fields.get("thinking", {}).get("type") == "enabled"
    if {"temperature", "top_p"} <= fields.keys():
        return refusal("`temperature` and `top_p` cannot both be specified for this model.")
    if thinks and fields.get("temperature", 1) != 1:
        return refusal("`temperature` may only be set to 1 when thinking is enabled.")
    if thinks and fields["max_tokens"] <= fields["thinking"]["budget_tokens"]:
        return refusal("`max_tokens` must be greater than `thinking.budget_tokens`.")
    answer, reason, thought = _thinking(fields, thinks)
    return completion(answer, reason, _usage(answer, thought))


def gemini(fields):
    if unknown := sorted(fields.keys() - (STANDARD - {"seed"})):
        said = (f'Invalid JSON payload received. Unknown name "{name}".' for name in unknown)
        return 400, [refusal("\n".join(said), code=400, status="INVALID_ARGUMENT")[1]]
    answer, reason, thought = _thinking(fields, fields.get("reasoning_effort") != "none")
    usage = _usage(answer, 0, total_tokens=20 + 9 * bool(answer) + thought)
    return completion(answer, reason, usage)


def _by_template(fields):
    return fields.get("chat_template_kwargs", {}).get("enable_thinking", True)


def vllm(fields):
    answer, reason, thought = _thinking(fields, _by_template(fields))
    message = {"reasoning": THOUGHT if thought else None}
    return completion(answer, reason, _usage(answer, thought), message)


def sglang(fields):
    answer, reason, thought = _thinking(fields, _by_template(fields))
    usage = _usage(answer, thought, reasoning_tokens=thought)
    return completion(answer, reason, usage, {"reasoning_content": THOUGHT if thought else None})


def tgi(fields):
    """It has no parser for reasoning, so that stays in the text."""
    if not 0 < fields.get("top_p", 0.5) < 1:
        return 422, {"error": "Input validation error: `top_p` must be > 0.0 and < 1.0"}
    answer, reason, thought = _thinking(fields, _by_template(fields))
    text = f"<think>{THOUGHT}" * bool(thought) + "</think>\n" * bool(thought and answer)
    reason = reason.replace("stop", "eos_token")
    return completion(text + (answer or ""), reason, _usage(answer, thought))


def ollama(fields):
    answer, reason, thought = _thinking(fields, fields.get("reasoning_effort") != "none")
    message = {"reasoning": THOUGHT} if thought else {}
    return completion(answer or "", reason, _usage(answer, thought), message)


def openrouter(fields):
    answer, reason, thought = _thinking(fields, fields.get("reasoning_effort") != "none")
    parts = [{"type": "thinking", "thinking": [{"type": "text", "text": THOUGHT}]}] * bool(thought)
    parts += [{"type": "text", "text": piece} for piece in (answer or "").partition(" ")]
    usage = _usage(answer, thought, completion_tokens_details={"reasoning_tokens": thought})
    return completion(parts, reason.replace("stop", "eos"), usage, provider="Together")


PROVIDERS = [openai_reasoning, claude, gemini, vllm, sglang, tgi, ollama, openrouter]
