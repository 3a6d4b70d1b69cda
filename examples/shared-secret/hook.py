"""Copies a Secret into the namespaces that a SharedSecret selects. Run it as `python3 hook.py [PORT]`."""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]


def customize(call: Json) -> Json:
    spec = call["parent"]["spec"]
    source = {"apiVersion": "v1", "resource": "secrets", "namespace": spec["namespace"], "names": [spec["name"]]}
    targets = {"apiVersion": "v1", "resource": "namespaces", "labelSelector": {"matchLabels": spec["into"]}}
    return {"relatedResources": [source, targets]}


def sync(call: Json) -> Json:
    spec = call["parent"]["spec"]
    source = call["related"]["Secret.v1"].get(f"{spec['namespace']}/{spec['name']}")
    if source is None:
        return {"children": [], "status": {"phase": "SourceMissing", "copies": 0}}
    targets = [name for name in call["related"]["Namespace.v1"] if name != spec["namespace"]]
    copies = [copy(source, namespace) for namespace in targets]
    made = call["children"]["Secret.v1"]
    is_done = set(made) == {f"{namespace}/{spec['name']}" for namespace in targets}
    return {"children": copies, "status": {"phase": "Shared" if is_done else "Copying", "copies": len(made)}}


def copy(source: Json, namespace: str) -> Json:
    metadata = {"name": source["metadata"]["name"], "namespace": namespace}
    content = {"type": source["type"], "data": source.get("data", {})}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, **content}


def finalize(call: Json) -> Json:
    left = len(call["children"]["Secret.v1"])
    return {"children": [], "status": {"phase": "Removing", "copies": left}, "finalized": left == 0}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        hook = {"/customize": customize, "/sync": sync, "/finalize": finalize}[self.path]
        answer = hook(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8080), Handler).serve_forever()
