"""flatc as the judge: its generated code, its JSON and its C++ verifier.

Each function skips the calling test, with the reason, where a tool is missing.
"""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tryll_protocol.tryll.wire.framing import frame

SCHEMAS = Path(__file__).with_name("schemas")
CORE_FBS = SCHEMAS / "core.fbs"
"""The conversation core, with all 96 ordinals."""

CPP = ("--cpp", "--gen-object-api", "--gen-compare")
CSHARP = ("--csharp", "--gen-object-api")
BFBS = ("-b", "--schema")

_NOT_FINITE = re.compile(r"(?<= )(-?)(inf|nan)(?=,?$)", re.MULTILINE)

_VERIFIER = """
#include <cstdio>
#include <fstream>
#include <vector>
#include "HEADER"

int main(int, char **argv) {
  std::ifstream frames(argv[1], std::ios::binary);
  for (uint32_t size; frames.read(reinterpret_cast<char *>(&size), 4);) {
    std::vector<uint8_t> body(size);
    frames.read(reinterpret_cast<char *>(body.data()), size);
    flatbuffers::Verifier verifier(body.data(), body.size());
    std::putchar(Tryll::VerifyMessageBuffer(verifier) ? '1' : '0');
  }
}
"""


def find_flatc():
    if not (path := shutil.which("flatc")):
        pytest.skip("flatc is not on PATH; install conda-forge's flatbuffers=24.3.25")
    return Path(path)


def flatc(*arguments):
    _run(find_flatc(), "--no-warnings", *arguments)


def generate(flags, folder, *schemas):
    """flatc's output for `schemas` in `folder`, which it returns."""
    flatc(*flags, "-o", folder, *schemas)
    return folder


def to_binary(schema, documents, scratch, *flags):
    """Each of `documents`, such as {"body_type": "Ack", "body": {...}}, as flatc encodes it."""
    paths = _write(scratch, ".json", [json.dumps(document).encode() for document in documents])
    flatc("-b", *flags, "-o", scratch, schema, *paths)
    return [path.with_suffix(".bin").read_bytes() for path in paths]


def to_json(schema, bodies, scratch):
    """What `flatc --json` makes of each unframed message, with its defaults."""
    paths = _write(scratch, ".bin", bodies)
    flags = ("--json", "--strict-json", "--defaults-json", "--raw-binary")
    flatc(*flags, "-o", scratch, schema, "--", *paths)
    texts = (path.with_suffix(".json").read_text(encoding="utf-8") for path in paths)
    return [json.loads(_NOT_FINITE.sub(_spell, text)) for text in texts]


def build_verifier(folder, schema=CORE_FBS, *included):
    """Compile the verifier of `Tryll.Message`, which takes seconds: use a module's fixture.

    Gives a function from a list of unframed messages to a list of bools.
    """
    generate(("--cpp",), folder, schema, *included)
    if not (compiler := shutil.which("g++") or shutil.which("clang++")):
        pytest.skip("no C++ compiler (g++ or clang++) is on PATH")
    headers = find_flatc().resolve().parent.parent / "include"
    if not (headers / "flatbuffers").is_dir():
        pytest.skip(f"the FlatBuffers headers are not beside flatc, in {headers}")
    source, program, frames = folder / "verify.cpp", folder / "verify.exe", folder / "frames"
    source.write_text(_VERIFIER.replace("HEADER", f"{schema.stem}_generated.h"), encoding="utf-8")
    _run(compiler, "-std=c++17", "-w", "-I", headers, source, "-o", program)

    def verify(bodies):
        frames.write_bytes(b"".join(map(frame, bodies)))
        return [verdict == "1" for verdict in _run(program, frames)]

    return verify


def _spell(match):
    return '"NaN"' if match[2] == "nan" else f'"{match[1]}Infinity"'


def _write(folder, suffix, contents):
    paths = [folder / f"message{index}{suffix}" for index in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
    return paths


def _run(*command):
    run = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout
