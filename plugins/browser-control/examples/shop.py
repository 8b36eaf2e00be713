"""A small site whose page cooperates with a Cheetah agent. ``docs/extension.md`` shows how to drive it.

CHEETAH_PAGE_SECRET=$(cheetah browser secret) python shop.py
"""

import argparse
import html
import json
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from cheetah_sdk import Refused, page_token

PAGE = """<!doctype html>
<meta charset="utf-8">
<title>Tea shop</title>
<style>
  body {{ max-width: 28rem; margin: 4rem auto; padding: 0 1rem; font: 1rem/1.5 system-ui, sans-serif }}
  input, button {{ padding: .4rem .7rem; font: inherit }}
  #agent {{ color: #666 }}
</style>
<h1>Tea shop</h1>
<form><label>Tea <input name="tea" required></label> <button>Order</button></form>
<p id="order">{order}</p>
<p id="agent">No agent is connected.</p>
<script>
  addEventListener("cheetah", ({{detail}}) => {{
    const connected = detail.state === "connected";
    agent.textContent = connected ? "An agent can use this page." : detail.message ?? "No agent is connected.";
  }});
</script>
<script src="{agent}/cheetah.js" data-token-url="/cheetah-token" defer></script>
"""


class Shop(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        teas = parse_qs(urlsplit(self.path).query).get("tea")
        order = f"Ordered: {teas[0]}" if teas else "Nothing is ordered yet."
        self.reply(200, "text/html", PAGE.format(order=html.escape(order), agent=html.escape(options.agent)))

    def do_POST(self) -> None:
        # A real site checks its visitor's session here, and labels the page with their name.
        if self.path != "/cheetah-token" or self.headers["Origin"] != origin:
            self.reply(403, "text/plain", f"Only pages of {origin} get a token.")
            return
        try:
            asked = json.loads(self.rfile.read(min(abs(int(self.headers["Content-Length"])), 1000)))
            token = page_token(secret, origin=origin, challenge=asked["challenge"], label="guest")
        except (ValueError, TypeError, KeyError, Refused):
            self.reply(400, "text/plain", "Post the agent's challenge as JSON.")
        else:
            self.reply(200, "text/plain", token)

    def reply(self, status: int, kind: str, text: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.end_headers()
        self.wfile.write(text.encode())


parser = argparse.ArgumentParser(description="A small site whose page cooperates with a Cheetah agent.")
parser.add_argument("--port", type=int, default=8000)
parser.add_argument("--agent", default="http://127.0.0.1:8471", help="where the agent listens for pages")
options = parser.parse_args()
secret = os.environ.get("CHEETAH_PAGE_SECRET", "")
if not secret:
    parser.error("set CHEETAH_PAGE_SECRET to what `cheetah browser secret` prints")
with ThreadingHTTPServer(("127.0.0.1", options.port), Shop) as server:
    origin = f"http://127.0.0.1:{server.server_port}"
    print(f"Open {origin}/", flush=True)
    server.serve_forever()
