"""The one way out of a task's sandbox: a Unix socket that leads to the model server."""

import http.client
import json
import re
import select
import socket
import socketserver
import subprocess
import sys
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import urlsplit

INNER_PORT = 11434
BYTES_PER_TOKEN = 3
CHAT_PATHS = ("/api/chat", "/v1/chat/completions")
READ_ONLY_PATHS = (
    "/api/version",
    "/api/tags",
    "/api/show",
    "/api/ps",
    "/v1/models",
    "/props",
)


@dataclass
class Traffic:
    """The limits and the chat requests of one task."""

    max_requests: int
    max_output_tokens: int
    # `None` leaves the server's default. An agent's own temperature always wins.
    temperature: float | None
    exchanges: list[tuple[dict[str, Any], str]] = field(default_factory=list)
    request_count: int = 0
    output_tokens: int = 0

    def is_exhausted(self) -> bool:
        return (
            self.request_count >= self.max_requests
            or self.output_tokens >= self.max_output_tokens
        )

    def constrain_request(self, path: str, chat: dict[str, Any]) -> None:
        """Turns thinking off, and applies the temperature and the remaining tokens."""
        if path.startswith("/v1"):
            options, limit_key = chat, "max_tokens"
            chat["reasoning_effort"] = "none"
        else:
            options, limit_key = chat.setdefault("options", {}), "num_predict"
            chat["think"] = False
        remaining_tokens = self.max_output_tokens - self.output_tokens
        options[limit_key] = min(
            options.get(limit_key) or remaining_tokens, remaining_tokens
        )
        if self.temperature is not None:
            options.setdefault("temperature", self.temperature)

    def record_reply(self, chat: dict[str, Any], reply: str) -> None:
        """A reply that the agent has closed early has no count, so that is estimated."""
        counts = re.findall(r'"(?:eval_count|completion_tokens)":(\d+)', reply)
        call_bytes = sum(map(len, re.findall(r'"tool_calls":.*', reply)))
        estimate = reply.count('"content":') + call_bytes // BYTES_PER_TOKEN
        self.output_tokens += int(counts[-1]) if counts else estimate
        self.exchanges.append((chat, reply))


def forward_bytes(client: socket.socket, server: socket.socket) -> bytes:
    """Copies both ways until either side closes, and returns what `server` sent."""
    reply = b""
    try:
        while True:
            for source in select.select([client, server], [], [])[0]:
                data = source.recv(65536)
                if not data:
                    return reply
                reply += data if source is server else b""
                (server if source is client else client).sendall(data)
    except OSError:
        return reply


def serve_outside(path: str, host: str, traffic: Traffic) -> socketserver.BaseServer:
    """Passes model requests on to `host` and records them."""

    class Handler(BaseHTTPRequestHandler):
        def relay_request(self) -> None:
            if self.path not in CHAT_PATHS + READ_ONLY_PATHS:
                return self.send_error(403)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            chat = json.loads(body) if self.path in CHAT_PATHS else None
            if chat is not None:
                if traffic.is_exhausted():
                    return self.send_error(
                        400,
                        f"over {traffic.max_requests} requests or {traffic.max_output_tokens} tokens",
                    )
                traffic.request_count += 1
                traffic.constrain_request(self.path, chat)
                body = json.dumps(chat).encode()
            server = http.client.HTTPConnection(urlsplit(host).netloc)
            headers = {"Connection": "close", "Content-Type": "application/json"}
            server.request(self.command, self.path, body, headers)
            reply = forward_bytes(self.connection, server.sock)
            server.close()
            if chat is not None:
                traffic.record_reply(chat, reply.decode(errors="replace"))

        do_GET = do_POST = relay_request

        def log_message(self, format: str, *args: Any) -> None:
            pass

    server = socketserver.ThreadingUnixStreamServer(path, Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def run_inside(path: str, command: list[str]) -> int:
    """Runs `command` while the sandbox's own loopback port leads to the socket."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with socket.socket(socket.AF_UNIX) as outside:
                outside.connect(path)
                forward_bytes(self.request, outside)

    server = socketserver.ThreadingTCPServer(("127.0.0.1", INNER_PORT), Handler)
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return subprocess.call(command)


if __name__ == "__main__":
    sys.exit(run_inside(sys.argv[1], sys.argv[2:]))
