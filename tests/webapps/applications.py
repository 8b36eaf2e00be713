"""The applications, served on loopback. Each can be put back as it began, and shows its own state."""

import json
import shutil
import sqlite3
import subprocess
import threading
from contextlib import ExitStack, closing, suppress
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import ProxyHandler, Request, build_opener

from support.deployment import Service, free_port, until

from .install import HERE, bundle, python_with

# What the agent's workdir holds, for the tasks that upload something.
UPLOADS = {"cover.txt": "A white whale.\n", "minutes.txt": "Nothing was decided.\n"}


class Application:
    """``start`` leaves in ``stack`` what ends it. ``workdir`` is the agent's, where downloads land."""

    def __init__(self, folder, port, workdir):
        self.folder, self.port, self.workdir = folder, port, workdir
        self.url = f"http://127.0.0.1:{port}"

    def _serve(self, stack, python, arguments, ready, **env):
        env = {"HOME": str(self.folder), "PYTHONUNBUFFERED": "1", **env}
        service = Service(self.folder, arguments, ready, env=env, cwd=self.folder, program=(python,))
        service.start(wait=False)
        stack.callback(service.stop)
        service.expect(ready)


class _Database(Application):
    def _connect(self, name):
        return closing(sqlite3.connect(self.folder / name, timeout=30))

    def reset(self):
        with self._connect("first.db") as first, self._connect("live.db") as live:
            first.backup(live)

    def rows(self, query):
        with self._connect("live.db") as database:
            return database.execute(query).fetchall()

    def values(self, query):
        return [value for (value,) in self.rows(query)]


class Django(_Database):
    """The admin of a library's catalogue. ada and bob have the password ``NAME-opens-sesame``."""

    def start(self, stack):
        python, manage = python_with("django"), HERE / "django_site/manage.py"
        seed = [python, manage, "shell", "--no-imports", "--command", "import library.seed"]
        subprocess.run(seed, cwd=self.folder, check=True)
        shutil.copy(self.folder / "live.db", self.folder / "first.db")
        arguments = [manage, "runserver", "--noreload", f"127.0.0.1:{self.port}"]
        self._serve(stack, python, arguments, "Starting development server")


class Datasette(_Database):
    """A table of 300 trees, and a query that plants another."""

    def start(self, stack):
        species, parks = ("Oak", "Elm", "Ash", "Lime", "Yew"), ("Northgate", "Riverside", "Old Common")
        trees = [(n, species[n * n % 7 % 5], parks[n % 3], n * 37 % 311) for n in range(1, 301)]
        with self._connect("first.db") as database, database:
            database.execute("create table trees (id integer primary key, species, park, height integer)")
            database.executemany("insert into trees values (?, ?, ?, ?)", trees)
        self.reset()
        plant = {"sql": "insert into trees (species, park) values (:species, :park)", "write": True}
        metadata = {"databases": {"live": {"queries": {"plant": plant}}}}
        (self.folder / "metadata.json").write_text(json.dumps(metadata))
        arguments = ["-m", "datasette", "live.db", "--metadata", "metadata.json", "--port", self.port]
        self._serve(stack, python_with("datasette"), arguments, "Uvicorn running")


class JupyterLab(Application):
    """Its files are in ``files``. A browser gets in with ``?token=`` and `TOKEN`."""

    TOKEN = "for-tests"

    def start(self, stack):
        self.files = self.folder / "files"
        self.files.mkdir()
        settings = self.folder / ".jupyter/lab/user-settings/@jupyterlab/apputils-extension"
        settings.mkdir(parents=True)
        (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
        options = {
            "ServerApp.ip": "127.0.0.1",
            "ServerApp.port": self.port,
            "ServerApp.root_dir": self.files,
            "ServerApp.allow_root": True,
            "IdentityProvider.token": self.TOKEN,
            # These three would ask the internet.
            "LabApp.news_url": "",
            "LabApp.check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
            "LabApp.extension_manager": "readonly",
        }
        arguments = [
            "-m",
            "jupyterlab",
            "--no-browser",
            *(f"--{key}={value}" for key, value in options.items()),
        ]
        self._serve(stack, python_with("jupyterlab"), arguments, "is running at")
        until(self._answers, "JupyterLab to listen")

    def _answers(self):
        with suppress(OSError):
            return self._ask("GET", "/api/status")

    def _ask(self, method, path):
        request = Request(self.url + path, method=method, headers={"Authorization": f"token {self.TOKEN}"})
        with build_opener(ProxyHandler({})).open(request) as response:
            return response.read()

    def reset(self):
        for session in json.loads(self._ask("GET", "/api/sessions")):
            self._ask("DELETE", f"/api/sessions/{session['id']}")
        shutil.rmtree(self.folder / ".jupyter/lab/workspaces", ignore_errors=True)
        for path in self.files.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        (self.files / "archive").mkdir()
        (self.files / "notes.txt").write_text("Buy milk.")

    def read(self, path):
        with suppress(FileNotFoundError):
            return (self.files / path).read_text()


_PAGE = """<!doctype html><html lang=en><meta charset=utf-8><title>{page}</title><link rel=icon href=data:,>
<link rel=stylesheet href={page}.css><body style="font-family: sans-serif; margin: 2em"><main id=app></main>
<script>let reports = 0;
function report(state) {{ fetch("/state", {{method: "POST", body: JSON.stringify([++reports, state])}}) }}</script>
<script src={page}.js></script>"""


class Components(Application):
    """``/FAMILY/PAGE`` shows ``components/FAMILY/PAGE.js``, which calls ``report`` with what its component holds."""

    def start(self, stack):
        application, bundles, lock = self, {}, threading.Lock()

        class Pages(SimpleHTTPRequestHandler):
            def do_GET(self):
                family, _, name = self.path[1:].partition("?")[0].partition("/")
                if "." not in name:
                    return self._reply(_PAGE.format(page=name).encode())
                self.directory, self.path = bundles[family], name
                return super().do_GET()

            def do_POST(self):
                report = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                with lock:  # Reports can overtake each other.
                    application._latest = max(application._latest, report, key=lambda each: each[0])
                self._reply(b"")

            def _reply(self, body):
                self.send_response(200)
                self.send_header("Content-Type", "text/html")
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._bundles = bundles
        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", self.port), Pages))
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        stack.callback(server.shutdown)

    def offer(self, family):
        self._bundles[family] = bundle(family)

    def reset(self):
        self._latest = [0, None]

    @property
    def state(self):
        return self._latest[1]


class Applications(ExitStack):
    """Installs and starts each application when a task first needs it. Policy has to name ``origins``."""

    def __init__(self, folder, workdir):
        super().__init__()
        kinds = (Django, Datasette, JupyterLab, Components)
        self._all = {kind: kind(folder / kind.__name__, free_port(), workdir) for kind in kinds}
        self.origins = [application.url for application in self._all.values()]
        for name, text in UPLOADS.items():
            (workdir / name).write_text(text)

    def prepare(self, task):
        """The task's application, as it began."""
        application = self._all[task.application]
        if not application.folder.exists():
            application.folder.mkdir(parents=True)
            application.start(self)
        if isinstance(application, Components):
            application.offer(task.path.split("/")[1])
        shutil.rmtree(application.workdir / "downloads", ignore_errors=True)
        application.reset()
        return application
