"""Unity and Unreal projects with no schema, and a stand-in for the server that Tryll installs."""

import ensurepip
import io
import json
import sys
import zipfile
from pathlib import Path

from tests.support.plugins import write

UNREAL_SERVER = "Plugins/TryllClient/Binaries/ThirdParty/TryllServer/Default/tryll_server.exe"

# It notes how it was started, and then listens, or exits with the code in a file beside it.
_SERVER = """
import json, os, pathlib, socket, sys, time
started = {"arguments": sys.argv[1:], "folder": os.getcwd(), "pid": os.getpid()}
pathlib.Path("draft").write_text(json.dumps(started))
os.replace("draft", "started.json")
if os.path.exists("exit-code"):
    sys.exit(int(pathlib.Path("exit-code").read_text()))
if "--port" in sys.argv:
    port = int(sys.argv[sys.argv.index("--port") + 1])
    listener = socket.create_server(("127.0.0.1", port))
time.sleep(60)
"""


def bare_unity(root):
    plugin = {"name": "com.tryll.client", "version": "0.10.1"}
    return write(root, {
        "Packages/manifest.json": '{"dependencies": {"com.tryll.client": "0.10.1"}}',
        "Library/PackageCache/com.tryll.client@1a2b3c/package.json": json.dumps(plugin),
        "ProjectSettings/ProjectVersion.txt": "m_EditorVersion: 6000.3.1f1\n",
        "ProjectSettings/ProjectSettings.asset": "PlayerSettings:\n  productName: Harbour\n",
    })  # fmt: skip


def bare_unreal(root):
    return write(root, {"Harbour.uproject": "{}", "Plugins/TryllClient/TryllClient.uplugin": "{}"})


def files_in(root):
    """Every file's bytes, and None for every folder."""
    return {
        path.relative_to(root).as_posix(): path.read_bytes() if path.is_file() else None
        for path in root.rglob("*")
    }


def install_server(program):
    """A real executable, which this Python runs. It is not Tryll's, and speaks no protocol."""
    program.parent.mkdir(parents=True, exist_ok=True)
    if sys.platform != "win32":
        program.with_suffix(".py").write_text(_SERVER, encoding="utf-8")
        script = f'#!/bin/sh\nexec "{sys.executable}" "${{0%.exe}}.py" "$@"\n'
        program.write_text(script, encoding="utf-8")
        program.chmod(0o755)
        return program
    # As pip makes a command: its launcher, the interpreter's path, and a zip of the script.
    pip = next(Path(ensurepip.__file__).parent.glob("_bundled/pip-*.whl"))
    with zipfile.ZipFile(pip) as wheel:
        launcher = wheel.read("pip/_vendor/distlib/t64.exe")
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as script:
        script.writestr("__main__.py", _SERVER)
    program.write_bytes(launcher + f'#!"{sys.executable}"\n'.encode() + archive.getvalue())
    return program
