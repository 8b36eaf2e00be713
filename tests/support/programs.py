"""PostgreSQL and an S3 server, each in a temporary folder on loopback."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import pytest

from .deployment import free_port, until


def require(found, what):
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"install {what}")
    return found


def _postgres_folder():
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True), shutil.which("initdb")]
    return Path(require(found[0], "PostgreSQL (Debian: apt install postgresql)")).resolve().parent


class Postgres:
    def __init__(self, folder):
        self._programs, self._data, self._port = _postgres_folder(), Path(folder, "data"), free_port()
        self._names = iter(range(10**6))
        self._user = {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            self._user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        create = [
            self._programs / "initdb",
            "-D",
            self._data,
            "-U",
            "cheetah",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "-N",
        ]
        subprocess.run(create, check=True, capture_output=True, cwd=folder, **self._user)

    def _url(self, name):
        return f"postgresql://cheetah@127.0.0.1:{self._port}/{name}"

    def start(self):
        line = [
            self._programs / "postgres",
            "-D",
            self._data,
            "-h",
            "127.0.0.1",
            "-p",
            str(self._port),
            "-k",
            "",
        ]
        self._process = subprocess.Popen(line, stderr=subprocess.DEVNULL, cwd=self._data, **self._user)

        def answers():
            with suppress(psycopg.OperationalError), psycopg.connect(self._url("postgres")):
                return True

        until(answers, "PostgreSQL")

    def stop(self):
        self._process.send_signal(signal.SIGINT)
        self._process.wait()

    def new_database(self):
        name = f"cheetah_{next(self._names)}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)


@contextmanager
def open_postgres():
    with tempfile.TemporaryDirectory(prefix="cheetah-postgres-") as folder:
        postgres = Postgres(folder)
        postgres.start()
        try:
            yield postgres
        finally:
            postgres.stop()


@contextmanager
def open_s3():
    """Yields a bucket's URL, and the environment in which a server can use it."""
    minio = require(shutil.which("minio"), "MinIO (micromamba install -c conda-forge minio-server)")
    endpoint, key = f"127.0.0.1:{free_port()}", "cheetah-test"
    quiet = {
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_ROOT_USER": key,
        "MINIO_ROOT_PASSWORD": key,
    }
    with tempfile.TemporaryDirectory(prefix="cheetah-s3-") as folder:
        Path(folder, "data", "blobs").mkdir(parents=True)
        process = subprocess.Popen(
            [minio, "server", "--quiet", "--address", endpoint, f"{folder}/data"],
            env={**quiet, "HOME": folder, "MINIO_CI_CD": "on"},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

        def answers():
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with suppress(OSError), direct.open(f"http://{endpoint}/minio/health/cluster"):
                return True

        try:
            until(answers, "MinIO")
            yield (
                "s3://blobs/cheetah",
                {
                    "AWS_ENDPOINT": f"http://{endpoint}",
                    "AWS_REGION": "us-east-1",
                    "AWS_ACCESS_KEY_ID": key,
                    "AWS_SECRET_ACCESS_KEY": key,
                },
            )
        finally:
            process.kill()
            process.wait()
