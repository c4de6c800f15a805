"""A W&B server on loopback, with just enough of the protocol for the real client to log a run."""

import contextlib
import gzip
import json
import re
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class StandIn(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.runs = defaultdict(dict)
        self.streams = defaultdict(list)
        self.uploads = {}
        self.everything = b""
        self.refuses = False
        self.hangs = False
        self.closing = threading.Event()

    def handle_error(self, *_):
        """A client that is ended leaves broken connections."""

    def answer(self, operation, variables):
        entity = {"id": "1", "name": "lab"}
        if operation == "UpsertBucket":
            name = variables.get("name") or variables["id"]
            run = self.runs[name]
            run.update({key: value for key, value in variables.items() if value is not None})
            project = {"id": "1", "name": run["project"], "entity": entity}
            bucket = {"id": name, "name": name, "displayName": run.get("displayName"), "project": project}
            return {"upsertBucket": {"bucket": bucket, "inserted": True}}
        if operation == "CreateRunFiles":
            files = [
                {"name": name, "uploadUrl": f"{self.url}/{variables['run']}/{name}"}
                for name in variables["files"]
            ]
            return {"createRunFiles": {"runID": variables["run"], "uploadHeaders": [], "files": files}}
        if operation == "CreateArtifact":
            artifact = {"id": "1", "state": "COMMITTED", "artifactSequence": {"latestArtifact": None}}
            return {"createArtifact": {"artifact": artifact}}
        if operation == "ArtifactType":
            return {"project": {"artifact": None}}
        if operation == "RunResumeStatus":
            return {"model": {"id": "1", "name": variables["project"], "entity": entity, "bucket": None}}
        return {"viewer": {"id": "1", "entity": "lab", "username": "lab"}, "serverInfo": {"features": []}}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_PUT(self):
        self.server.uploads[self.path] = self._body()
        self._reply({})

    def do_POST(self):
        request = json.loads(self._body())
        if self.server.hangs:
            self.server.closing.wait()
        elif self.server.refuses:
            self._reply({"errors": [{"message": "user is not logged in"}]}, status=401)
        elif self.path.endswith("/file_stream"):
            for name, chunk in request.get("files", {}).items():
                self.server.streams[self.path.split("/")[-2], name] += map(json.loads, chunk["content"])
            self._reply({"exitcode": None, "limits": {}})
        else:
            operation = re.search(r"(?:query|mutation)\s+(\w+)", request["query"])[1]
            self._reply({"data": self.server.answer(operation, request.get("variables") or {})})

    def _body(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body
        self.server.everything += body
        return body

    def _reply(self, content, status=200):
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@contextlib.contextmanager
def serving():
    with StandIn() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
