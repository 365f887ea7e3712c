"""A debuginfod server for one file. It sends half, and the rest once it reads a line of input."""

import http.server
import sys
import threading
from pathlib import Path

port, build_id, contents = int(sys.argv[1]), sys.argv[2], Path(sys.argv[3]).read_bytes()
released = threading.Event()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path != f"/buildid/{build_id}/debuginfo":
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(contents)))
        self.end_headers()
        self.wfile.write(contents[:len(contents) // 2])
        print("stalled", flush=True)
        released.wait()
        self.wfile.write(contents[len(contents) // 2:])

    def log_message(self, *_: object) -> None:
        pass


server = http.server.ThreadingHTTPServer(("127.0.0.1", port), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
print("ready", flush=True)
for _ in sys.stdin:
    released.set()
    print("released", flush=True)
