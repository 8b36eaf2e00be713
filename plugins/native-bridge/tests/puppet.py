"""A bridge that does as it is told: ``puppet.py [FLAW]...``, with DESCRIPTION and PREFIX from the env."""

import base64
import json
import os
import subprocess
import sys
import threading
import time

flaws = sys.argv[1:]
prefix = os.environ.get("PREFIX", "")
lock = threading.Lock()
cancels = {}
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\npixels").decode()


def write(text):
    with lock:
        sys.stdout.write(text)
        sys.stdout.flush()


def send(**message):
    write(json.dumps({"jsonrpc": "2.0", **message}) + "\n")


def describe():
    def offer(name, **more):
        return {"name": prefix + name, "summary": "A test.", "schema": None, **more}

    examples = [{}, {"params": {"do": "wait"}, "slow": True}]
    typed = {
        "properties": {"n": {"$ref": "#/$defs/n"}},
        "required": ["n"],
        "$defs": {"n": {"type": "integer"}},
    }
    kind = f"{prefix}pane_id"
    return {
        "protocol": 1,
        "actions": [
            offer("act", examples=examples),
            offer("typed", schema=typed, read_only=True, timeout_ms=None),
            *([offer("piped", streams=True)] if "streams" in flaws else []),
            offer("on_pane", target=kind, default_target=True),
            *([offer("extra")] if os.path.exists("upgraded") else []),
        ],
        "target_kinds": [{"kind": kind, "capture": True}],
        "targets": {kind: [{"id": 1, "title": "one"}, {"id": 2}]},
        **json.loads(os.environ.get("DESCRIPTION", "{}")),
    }


def detached_child():
    """It has left the bridge's session, its parent and its environment behind."""
    line = "env -i setsid sh -c 'echo $$; exec sleep 60 >/dev/null' &"
    return int(subprocess.check_output(line, shell=True))


def run(number, request):
    params = request["params"]
    do = params.get("do")
    if do in ("wait", "finish_anyway", "ignore_cancel"):
        child = detached_child() if params.get("child") else None
        send(method="progress", params={"id": number, "event": {"pid": os.getpid(), "child": child}})
        cancels[number].wait()
        if do == "finish_anyway":
            send(id=number, result={"finished": True})
        elif do == "wait" and "deaf" not in flaws:
            send(id=number, error={"code": -32800, "message": "stopped", "data": {"payload": {"so_far": 1}}})
    elif do == "answer":
        send(id=number, **params["with"])
        if params.get("then_exit"):
            os._exit(0)
    elif do == "write":
        write(params["text"].replace("ID", str(number)).replace("MANY", "A" * 2**21))
    elif do == "flood":
        send(method="progress", params={"id": number})
        while True:
            os.write(params["fd"], params["text"].replace("ID", str(number)).encode() * 1000)
    elif do == "targets":
        send(method="targets", params={"id": number, "targets": params["targets"]})
        send(id=number, result=None)
    elif do == "exit":
        os._exit(3)
    elif request["action"] == "no_such_action":
        send(id=number, error={"code": 1, "message": "no such action"})
    else:
        if "chatty" in flaws:
            write("debug: hello\n")
        send(id=number, result={**request, "pid": os.getpid(), "env": dict(os.environ), "cwd": os.getcwd()})


for line in sys.stdin:
    message = json.loads(line)
    method, number, params = message["method"], message.get("id"), message["params"]
    if number is None:
        if method == "cancel" and params["id"] in cancels:
            cancels[params["id"]].set()
    elif method == "describe":
        send(id=number, result=describe())
    elif method == "run" and params["params"].get("do") == "hang":
        send(method="progress", params={"id": number, "event": {"pid": os.getpid()}})
        time.sleep(60)
    elif method == "run":
        cancels[number] = threading.Event()
        threading.Thread(target=run, args=(number, params), daemon=True).start()
    elif method == "screenshot":
        send(id=number, result={"data": "R0lGODlh" if "gif" in flaws else PNG})
    elif method == "dom":
        send(id=number, result={"data": f"<p>{params['target']}</p>", "url": "app://pane"})
    elif method == "settle":
        send(id=number, result={"settled": params["timeout_ms"] == 5000})
    else:
        send(id=number, error={"code": 1 if "wrong_code" in flaws else -32601, "message": "no such method"})

if "lingers" in flaws:
    time.sleep(60)
os._exit(0)
