#!/usr/bin/env python3
"""Runs a command beside a stand-in for the OpenAI and Anthropic model services.

    unshare -rn mock-model.py --log requests.jsonl --shell 'cat README.md' -- cem-trial run ...

It runs only in a network namespace of its own, so that nothing it starts can reach a real service.
The command gets OPENAI_BASE_URL and ANTHROPIC_BASE_URL, or with --proxy an HTTPS_PROXY that answers
for every host. Each response counts 100 input tokens, 40 of them cached, and 7 output tokens.
A tool call that prints `decoy at HOST:PORT` has a second server started there.
"""

import argparse
import base64
import fcntl
import itertools
import json
import os
import re
import socket
import ssl
import struct
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, TextIO

Json = dict[str, Any]

PORT = 8700
HOSTS = ["api.openai.com", "auth.openai.com", "chatgpt.com"]
HOSTS += ["api.anthropic.com", "platform.claude.com"]
# What codex must hear of a ChatGPT login before it asks a model.
ACCOUNT = {
    "id": "made-up-account",
    "workspace_backend_origin": "https://chatgpt.com",
    "account_routing_override": "NO_CONSTRAINT",
}

# A fault's status, error type and message, for the Responses API and then the Messages API.
REFUSALS = {
    "429": [
        (429, "rate_limit_exceeded", "Rate limit reached"),
        (429, "rate_limit_error", "Slow down"),
    ],
    "500": [(500, "server_error", "The server had an error"), (500, "api_error", "Internal error")],
    "busy": [(503, "server_is_overloaded", "Overloaded"), (529, "overloaded_error", "Overloaded")],
    "401": [
        (401, "invalid_api_key", "Incorrect API key provided"),
        (401, "authentication_error", "invalid x-api-key"),
    ],
    "404": [(404, "model_not_found", "No such model"), (404, "not_found_error", "model: none")],
    "quota": [
        (429, "insufficient_quota", "You exceeded your current quota"),
        (400, "invalid_request_error", "Your credit balance is too low to access the API"),
    ],
    "plan": [
        (429, "usage_limit_reached", "The usage limit has been reached"),
        (429, "rate_limit_error", "This request would exceed your account's rate limit"),
    ],
    "overflow": [
        (400, "context_length_exceeded", "Your input exceeds the context window of this model"),
        (400, "invalid_request_error", "prompt is too long: 300000 tokens > 200000 maximum"),
    ],
}


class Service:
    """What all connections share: the script, the log and the login."""

    def __init__(self, options: argparse.Namespace, log: TextIO) -> None:
        self.options = options
        self.log = log
        self.lock = threading.Lock()
        self.serial = itertools.count(1)
        self.faults = itertools.cycle(options.faults.split(","))
        self.refresh_token = "made-up-refresh-token-0"
        self.decoys: set[tuple[str, str]] = set()
        self.tls: ssl.SSLContext | None = None

    def record(self, **fields: object) -> None:
        with self.lock:
            print(json.dumps(fields), file=self.log, flush=True)

    def start_decoys(self, output: str) -> None:
        with self.lock:
            wanted = set(re.findall(r"decoy at (127[\d.]+):(\d+)", output)) - self.decoys
            self.decoys |= wanted
            for host, port in wanted:
                serve(host, int(port), Decoy)

    def rotate(self, presented: str) -> Json | None:
        """New tokens for the current refresh token, which then stops working."""
        with self.lock:
            if presented != self.refresh_token:
                return None
            serial = next(self.serial)
            self.refresh_token = f"made-up-refresh-token-{serial}"
            claims = json.dumps({"exp": int(time.time()) + 86400, "jti": serial}).encode()
            access = f"e30.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.renewed"
            tokens = {"access_token": access, "refresh_token": self.refresh_token}
            return {**tokens, "expires_in": 86400, "scope": "user:inference user:profile"}


def tool_results(value: Any) -> Iterator[Any]:
    """The tool results anywhere in a conversation."""
    if isinstance(value, list):
        for item in value:
            yield from tool_results(item)
    elif isinstance(value, dict):
        if value.get("type") in ("tool_result", "function_call_output", "custom_tool_call_output"):
            yield value.get("output", value.get("content"))
        else:
            yield from tool_results(value.get("content"))


def openai_turn(serial: int, request: Json, command: str | None, reply: str) -> list[Json]:
    call = json.dumps({"cmd": command, "yield_time_ms": 30000})
    item: Json = {"call_id": f"call_{serial}"}
    if command is None:
        item = {"type": "message", "role": "assistant"}
        item["content"] = [{"type": "output_text", "text": reply}]
    elif any(tool.get("name") == "exec_command" for tool in request.get("tools", [])):
        item.update(type="function_call", name="exec_command", arguments=call)
    else:
        item.update(type="custom_tool_call", name="exec")
        item["input"] = f"text((await tools.exec_command({call})).output)"
    usage: Json = {"input_tokens": 100, "output_tokens": 7, "total_tokens": 107}
    usage["input_tokens_details"] = {"cached_tokens": 40}
    usage["output_tokens_details"] = {"reasoning_tokens": 2}
    return [
        {"type": "response.created", "response": {"id": f"resp_{serial}"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": f"resp_{serial}", "usage": usage}},
    ]


def anthropic_turn(serial: int, request: Json, command: str | None, reply: str) -> list[Json]:
    block: Json
    if command is None:
        stop, block = "end_turn", {"type": "text", "text": ""}
        delta = {"type": "text_delta", "text": reply}
    else:
        stop, block = ("tool_use", {"type": "tool_use", "id": f"toolu_{serial}", "name": "Bash"})
        block["input"] = {}
        delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": command})}
    message: Json = {"type": "message", "id": f"msg_{serial}", "role": "assistant", "content": []}
    message["model"] = request["model"]
    message["usage"] = {"input_tokens": 50, "output_tokens": 1}
    message["usage"].update(cache_read_input_tokens=40, cache_creation_input_tokens=10)
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 7}},
        {"type": "message_stop"},
    ]


class Handler(BaseHTTPRequestHandler):
    service: Service

    def log_message(self, format: str, *args: Any) -> None:
        """The service keeps its own log."""

    def answer(self, status: int, body: Json, headers: dict[str, str] | None = None) -> None:
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self) -> None:
        self.service.record(kind="other", to=f"{self.headers['Host']}{self.path}")
        if self.path.endswith("/accounts/check"):
            self.answer(200, {"accounts": [ACCOUNT]})
        else:
            self.answer(426 if self.headers["Upgrade"] else 404, {"mock": "not served"})

    def do_CONNECT(self) -> None:
        if self.service.tls is None:
            self.do_GET()
            return
        self.send_response(200)
        self.end_headers()
        with self.service.tls.wrap_socket(self.connection, server_side=True) as tunnel:
            Handler(tunnel, self.client_address, self.server)

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        endpoint = self.path.partition("?")[0].rpartition("/")[2]
        if endpoint == "token":
            tokens = self.service.rotate(json.loads(body)["refresh_token"])
            self.service.record(kind="refresh", granted=tokens is not None)
            time.sleep(1)  # A client that does not wait for this has lost the login.
            self.answer(200 if tokens else 401, tokens or {"error": "invalid_grant"})
        elif endpoint in ("responses", "messages"):
            self.converse(endpoint == "messages", json.loads(body))
        else:
            self.do_GET()

    def converse(self, anthropic: bool, request: Json) -> None:
        service, options = self.service, self.service.options
        results = list(tool_results(request["messages" if anthropic else "input"]))
        command = options.shell[len(results)] if len(results) < len(options.shell) else None
        key = self.headers["x-api-key"] or self.headers.get("Authorization", "").removeprefix(
            "Bearer "
        )
        with service.lock:
            serial, fault = next(service.serial), next(service.faults)
        if command is None:
            fault = options.last or fault
        service.start_decoys(json.dumps(results))
        host = self.headers["Host"]
        service.record(
            kind="model", host=host, key=key, fault=fault, results=results, request=request
        )

        if fault in REFUSALS and (anthropic or fault != "overflow"):
            status, kind, message = REFUSALS[fault][anthropic]
            error = {"type": kind, "code": kind, "message": message}
            spent = {
                "anthropic-ratelimit-unified-status": "rejected",
                "anthropic-ratelimit-unified-representative-claim": "five_hour",
                "anthropic-ratelimit-unified-reset": str(int(time.time()) + 9000),
            }
            self.answer(status, {"type": "error", "error": error}, spent if fault == "plan" else {})
            return
        reply = options.reply.replace("{result}", json.dumps(results[-1:])[1:-1])
        events = (anthropic_turn if anthropic else openai_turn)(serial, request, command, reply)
        if fault == "overflow":
            _, code, message = REFUSALS[fault][anthropic]
            failed = {"id": f"resp_{serial}", "error": {"code": code, "message": message}}
            events = [{"type": "response.failed", "response": failed}]
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events[:1] if fault in ("drop", "stall") else events:
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())
        if fault == "stall":
            self.rfile.read()


class Decoy(Handler):
    """A server that no lane should reach."""

    def do_GET(self) -> None:
        self.service.record(kind="decoy", to=self.headers["Host"])
        self.answer(200, {"decoy": "reached"})


def raise_loopback() -> None:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("mock-model.py: run me in a new network namespace, as in `unshare -rn`")
    set_flags, up_and_running = 0x8914, 0x41
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up_and_running))


def serve(host: str, port: int, handler: type[Handler]) -> None:
    server = ThreadingHTTPServer((host, port), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()


def certify(folder: str) -> ssl.SSLContext:
    """Writes ca.pem, and gives a server context that it vouches for."""
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    names = ",".join(f"DNS:{host}" for host in HOSTS)
    authority = "-subj /CN=mock-ca -keyout ca.key -out ca.pem"
    leaf = "-subj /CN=mock -keyout leaf.key -out leaf.pem -CA ca.pem -CAkey ca.key"
    for flags in (
        authority,
        f"{leaf} -addext basicConstraints=CA:FALSE -addext subjectAltName={names}",
    ):
        subprocess.run(f"{request} {flags}".split(), cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(f"{folder}/leaf.pem", f"{folder}/leaf.key")
    return context


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    faults = ", ".join(["ok", *REFUSALS, "drop", "stall"])
    parser.add_argument("--log", required=True, help="gets a JSON line for each request")
    parser.add_argument("--shell", action="append", default=[], help="a tool call; repeatable")
    parser.add_argument("--reply", default="done", help="{result} is the last tool call's output")
    parser.add_argument("--faults", default="ok", help=f"a repeating list of: {faults}")
    parser.add_argument("--last", help="the fault that takes the place of every reply")
    parser.add_argument("--proxy", action="store_true", help="stand in as the HTTPS proxy")
    parser.add_argument("command", nargs="+")
    options = parser.parse_args()

    raise_loopback()
    with open(options.log, "a", encoding="utf-8") as log, tempfile.TemporaryDirectory() as folder:
        Handler.service = Service(options, log)
        url = f"http://127.0.0.1:{PORT}"
        settings = {"OPENAI_BASE_URL": f"{url}/v1", "ANTHROPIC_BASE_URL": url}
        if options.proxy:
            Handler.service.tls = certify(folder)
            trusted = f"{folder}/ca.pem"
            settings = {
                "HTTPS_PROXY": url,
                "SSL_CERT_FILE": trusted,
                "NODE_EXTRA_CA_CERTS": trusted,
            }
        serve("127.0.0.1", PORT, Handler)
        return subprocess.run(options.command, env=os.environ | settings, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
