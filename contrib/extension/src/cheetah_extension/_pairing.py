"""Puts the extension where a person can load it, and tells their browsers which program is its host."""

import base64
import hashlib
import json
import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cheetah_core import ConfigError
from cheetah_core.support import private_dir, write_private

_HOST = "cheetah.agent"
_BROWSERS = ("google-chrome", "google-chrome-beta", "google-chrome-unstable", "chromium")
_HERE = Path(__file__).parent


@dataclass(frozen=True)
class Pairing:
    """The folder to load in the browser, the id that it gets there, and each browser's host manifest."""

    extension: Path
    extension_id: str
    manifests: list[Path]


def pair(folder: Path, socket: Path, data_dirs: Sequence[Path] = ()) -> Pairing:
    """Copy the extension and its host into ``folder``, and register the host, which relays to ``socket``.

    ``data_dirs`` are the browsers' user data folders; by default, those of Chrome and Chromium that
    exist. Raises `ConfigError` if there are none.
    """
    manifests = _manifests(data_dirs)
    if not manifests:
        raise ConfigError(
            f"{_config_home()} has no data of Chrome or Chromium; start the browser once, or give "
            "--user-data-dir (the folder above the Profile Path on chrome://version)"
        )
    extension, relay, launcher = private_dir(folder) / "extension", folder / "relay.py", folder / "host"
    shutil.rmtree(extension, ignore_errors=True)
    shutil.copytree(_HERE / "chrome", extension, copy_function=shutil.copyfile)
    # The relay needs no packages, so it outlives the virtual environment that paired it.
    write_private(relay, (_HERE / "_relay.py").read_bytes())
    command = shlex.join([os.path.realpath(sys.executable), "-I", "-S", str(relay), str(socket)])
    write_private(launcher, os.fsencode(f"#!/bin/sh\nexec {command}\n"))
    launcher.chmod(0o700)
    extension_id = _extension_id()
    description = {
        "name": _HOST,
        "description": "Connects the Cheetah extension to an agent on this machine",
        "path": str(launcher),
        "type": "stdio",
        "allowed_origins": [f"chrome-extension://{extension_id}/"],
    }
    for manifest in manifests:
        write_private(manifest, json.dumps(description, indent=2).encode())
    return Pairing(extension, extension_id, manifests)


def unpair(data_dirs: Sequence[Path] = ()) -> list[Path]:
    """Remove the host's manifests, and return those that there were."""
    found = [manifest for manifest in _manifests(data_dirs) if manifest.exists()]
    for manifest in found:
        manifest.unlink()
    return found


def _config_home() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def _manifests(data_dirs: Sequence[Path]) -> list[Path]:
    folders = [folder.expanduser().absolute() for folder in data_dirs]
    for folder in folders:
        if (folder / "Preferences").exists() and (folder.parent / "Local State").exists():
            raise ConfigError(f"{folder} is one profile; give the folder above it, {folder.parent}")
    folders = folders or [folder for name in _BROWSERS if (folder := _config_home() / name).is_dir()]
    return [folder / "NativeMessagingHosts" / f"{_HOST}.json" for folder in folders]


def _extension_id() -> str:
    """Chrome derives it from the public key in the manifest, so it is the same in any folder."""
    key = base64.b64decode(json.loads((_HERE / "chrome/manifest.json").read_bytes())["key"])
    return "".join(chr(ord("a") + int(digit, 16)) for digit in hashlib.sha256(key).hexdigest()[:32])
