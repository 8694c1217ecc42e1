"""As much of the Hugging Face hub as `datasets` and model downloads need, served on 127.0.0.1."""

import hashlib
import json
import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit


class MockHub(ThreadingHTTPServer):
    def __init__(self, repositories):
        """`repositories` maps OWNER/NAME to revisions, and each revision to its files' bytes by path."""
        super().__init__(("127.0.0.1", 0), _Handler)
        self.repositories = repositories
        self.requests = []
        """The path of each request so far."""
        self.url = f"http://127.0.0.1:{self.server_port}"


def refuse_other_hosts():
    """Ends this process if Python code is about to look up or connect to any host but 127.0.0.1."""

    def check(event, arguments):
        if event in ("socket.getaddrinfo", "socket.connect"):
            address = arguments if event == "socket.getaddrinfo" else arguments[1]
            if isinstance(address, tuple) and address[0] != "127.0.0.1":
                os.write(2, f"A connection to {address[0]} was stopped.".encode())
                os._exit(1)

    sys.addaudithook(check)


def _digest(content):
    return hashlib.sha1(content).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        parts = [unquote(part) for part in urlsplit(self.path).path.strip("/").split("/")]
        parts = parts[parts[0] == "api" :]
        owner, name, *rest = [*parts[parts[0] in ("datasets", "models") :], "", "", "", ""]
        action, revision, path = rest[0], rest[1] or "main", "/".join(filter(None, rest[2:]))
        revisions = self.server.repositories.get(f"{owner}/{name}")
        if revisions is None:
            return self.refuse(401, "RepoNotFound")
        commits = {_digest(f"{name}@{known}".encode()): known for known in revisions}
        commit = next((commit for commit, known in commits.items() if revision in (commit, known)), None)
        if commit is None:
            return self.refuse(404, "RevisionNotFound")
        files = revisions[commits[commit]]
        if action in ("", "revision"):
            siblings = [{"rfilename": file} for file in files]
            info = {"id": f"{owner}/{name}", "sha": commit, "siblings": siblings}
            return self.send_json(info | {"gated": name == "gated" and "manual"})
        if name == "gated":
            return self.refuse(401, "GatedRepo")
        if action == "tree":
            return self.list_tree(files, path)
        if action == "paths-info":
            asked = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())["paths"]
            return self.send_json([entry for entry in _entries(files) if entry["path"] in asked])
        if action == "resolve" and path in files:
            return self.send_file(files[path], commit)
        return self.send(404, b"", {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})

    do_HEAD = do_POST = do_GET

    def list_tree(self, files, folder):
        recursive = "recursive=true" in self.path.lower()
        prefix = folder + "/" * bool(folder)
        inside = [entry for entry in _entries(files) if entry["path"].startswith(prefix)]
        if not inside:
            return self.refuse(404, "EntryNotFound")
        self.send_json([entry for entry in inside if recursive or "/" not in entry["path"][len(prefix) :]])

    def send_file(self, content, commit):
        headers = {"ETag": f'"{_digest(content)}"', "X-Repo-Commit": commit}
        if not self.headers["Range"]:
            return self.send(200, content, headers)
        start, end = self.headers["Range"].removeprefix("bytes=").split("-")
        self.send(206, content[int(start) : int(end) + 1 if end else None], headers)

    def send_json(self, value):
        self.send(200, json.dumps(value).encode(), {"Content-Type": "application/json"})

    def refuse(self, status, code):
        self.send(status, b"", {"X-Error-Code": code})

    def send(self, status, body, headers):
        self.send_response(status)
        for header, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(header, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def _entries(files):
    folders = {path.rpartition("/")[0] for path in files} - {""}
    return [
        *({"type": "directory", "path": folder, "oid": _digest(folder.encode())} for folder in folders),
        *(
            {"type": "file", "path": path, "size": len(data), "oid": _digest(data)}
            for path, data in files.items()
        ),
    ]
