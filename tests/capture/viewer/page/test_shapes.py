"""JavaScript is type-checked against shapes.d.ts, so that file must tell the truth."""

from tests.support import typescript


def test_the_declarations_are_those_of_the_python_shapes():
    cure = "run `python -m tests.support.typescript`"
    assert typescript.FILE.read_text("utf-8") == typescript.declarations(), cure
