"""A stand-in for the APIs of Anthropic, OpenAI and Gemini, on loopback, whose model follows a script."""

import json
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from benchmarks.scripted import ANSWER, new_id


class Request(NamedTuple):
    text: str  # the body, as compact JSON
    arrived: float  # by `time.perf_counter`


class StandIn(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests: list[Request] = []
        self.calls: list[dict] = []  # for the next replies, each as its API writes a call to a tool


@contextmanager
def isolated_stand_in() -> Iterator[StandIn]:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise SystemExit("a real host runs only where it can reach nothing but loopback; start this with `unshare -rn`")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    with StandIn() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        arrived = time.perf_counter()
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        call = None
        if body.get("tools") or "input" in body:  # the others ask for such things as a session's title
            self.server.requests.append(Request(json.dumps(body, ensure_ascii=False, separators=(",", ":")), arrived))
            if self.server.calls:
                call = self.server.calls.pop(0)
        if "contents" in body:
            reply = _gemini_reply(call)
        elif "input" in body:
            reply = _openai_reply(call)
        else:
            reply = _anthropic_reply(call, body["model"])
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Content-Length", str(len(reply.encode())))
        self.end_headers()
        self.wfile.write(reply.encode())

    def log_message(self, *arguments) -> None:
        pass


def _anthropic_reply(call: dict | None, model: str) -> str:
    block = {"type": "text", "text": ""}
    delta = {"type": "text_delta", "text": ANSWER}
    if call:
        block = {"type": "tool_use", "id": new_id(), "name": call["name"], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call["input"])}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": new_id(), "role": "assistant", "model": model, "content": [], "usage": usage}
    return _events(
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    )


def _openai_reply(call: dict | None) -> str:
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]}
    if call:
        item = call | {"call_id": new_id()}
    response = {"id": new_id()}
    return _events(
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": response},
    )


def _gemini_reply(call: dict | None) -> str:
    part = {"functionCall": call} if call else {"text": ANSWER}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    return f"data: {json.dumps({'candidates': [candidate]})}\n\n"


def _events(*events: dict) -> str:
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
