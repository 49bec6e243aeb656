"""The C# package on the .NET runtime and the GDScript in Godot, each in a game that a test drives.

Each function skips the calling test, with the reason, where a program is missing.
"""

import json
import os
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote, unquote

import pytest

from tests.support.command import PATIENCE_S

CAPTURE = Path(__file__).parents[2] / "capture"
UNITY = CAPTURE / "unity"
PROGRAMS = Path(__file__).parents[1] / "engines" / "programs"

_DOTNET_ENVIRONMENT = {"DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1", "DOTNET_TieredPGO": "0"}


def find_dotnet():
    found = shutil.which("dotnet")
    root = Path(found).resolve().parent if found else None
    if not root or not any(root.glob("packs/NETStandard.Library.Ref/2.1.*")):
        pytest.skip("the .NET SDK is not on PATH; install conda-forge's dotnet-sdk=8")
    return Path(found).resolve()


def compile_csharp(output, sources, references=(), symbols=(), target="library"):
    """As Unity does: C# 9 against .NET Standard 2.1. It needs no NuGet, and warnings are errors."""
    dotnet = find_dotnet()
    compiler = max(dotnet.parent.glob("sdk/*/Roslyn/bincore/csc.dll"))
    standard = max(dotnet.parent.glob("packs/NETStandard.Library.Ref/2.1.*/ref/*/netstandard.dll"))
    command = [
        *(dotnet, compiler, "-nologo", "-nostdlib", "-langversion:9", "-warnaserror"),
        *(f"-target:{target}", f"-out:{output}"),
        *(f"-reference:{path}" for path in (standard, *references)),
        *(f"-define:{symbol}" for symbol in symbols),
        *sorted(sources),
    ]
    environment = os.environ | _DOTNET_ENVIRONMENT
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert result.returncode == 0, result.stdout + result.stderr
    return output


def build_game(folder):
    """The package's three assemblies as the editor would compile them, and Game.dll on top."""
    symbols = ("UNITY_EDITOR", "TRYLL_CLIENT")
    core = compile_csharp(folder / "TryllCapture.Core.dll", UNITY.glob("Core/*.cs"))
    built = [core, compile_csharp(folder / "Stubs.dll", PROGRAMS.glob("*Stubs.cs"))]
    for name, part in (("TryllCapture", "Runtime"), ("TryllCapture.Editor", "Editor")):
        sources = UNITY.glob(f"{part}/*.cs")
        built.append(compile_csharp(folder / f"{name}.dll", sources, built, symbols))
    framework = {"name": "Microsoft.NETCore.App", "version": "8.0.0"}
    options = {"runtimeOptions": {"framework": framework, "rollForward": "Major"}}
    (folder / "Game.runtimeconfig.json").write_text(json.dumps(options), encoding="utf-8")
    compile_csharp(folder / "Game.dll", [PROGRAMS / "Game.cs"], built, symbols, "exe")


def csharp_game(built, project, env=None):
    return _game([find_dotnet(), built / "Game.dll"], project, _DOTNET_ENVIRONMENT | (env or {}))


def godot_game(project):
    if not (godot := shutil.which("godot3-server")):
        pytest.skip("Godot 3 is not on PATH; install Debian's godot3-server")
    shutil.copy(CAPTURE / "godot" / "tryll_feed.gd", project)
    shutil.copy(PROGRAMS / "game.gd", project)
    settings = '[application]\nconfig/name="Harbour"\n'
    (project / "project.godot").write_text(settings, encoding="utf-8")
    return _game([godot, "--path", project, "-s", "game.gd"], project, {"HOME": str(project)})


@contextmanager
def _game(command, project, env):
    """Gives a function that runs one of the commands of Game.cs, and returns its answer."""
    log = project / "game.log"

    def run(*words):
        line = "\t".join(quote(str(word), safe="") for word in words)
        connection.sendall(f"{line}\n".encode())
        answer = answers.readline()
        assert answer, log.read_text("utf-8")
        return unquote(answer.strip())

    with socket.create_server(("127.0.0.1", 0)) as listener, log.open("wb") as output:
        listener.settimeout(PATIENCE_S)
        process = subprocess.Popen(
            [*command, str(listener.getsockname()[1])],
            cwd=project,
            env=os.environ | env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        try:
            connection, _ = listener.accept()
            connection.settimeout(PATIENCE_S)
            with connection, connection.makefile() as answers:
                yield run
        finally:
            process.kill()
            process.wait()
            print(log.read_text("utf-8"))  # pytest shows it if the test has failed
    assert "SCRIPT ERROR" not in log.read_text("utf-8")  # Godot goes on after one.
