"""The page's own files, served one by one or folded into an exported page."""

import base64
import hashlib
import re
from pathlib import Path

STATIC = Path(__file__).with_name("static")
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
"""Not from `mimetypes`, which on Windows believes the registry."""

_IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./([\w.-]+)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async )?(?:function\*?|class|const) (\w+))", re.MULTILINE)
_STYLE = '<link rel="stylesheet" href="static/viewer.css">'
_SCRIPT = '<script type="module" src="static/live.js"></script>'


def policy(scripts: str, styles: str, connections: str) -> str:
    """Trusted Types with no policy: no script of ours can turn a string into markup."""
    return (
        f"default-src 'none'; script-src {scripts}; style-src {styles}; img-src data:;"
        f" connect-src {connections}; base-uri 'none'; form-action 'none';"
        " require-trusted-types-for 'script'; trusted-types 'none'"
    )


def standalone_page() -> tuple[str, str]:
    """The page with its code inside it: what comes before its data, and what comes after."""
    style, script = _read("viewer.css"), _bundle("exported.js")
    rules = policy(_digest(script), _digest(style), "'none'")
    head = f'<meta http-equiv="Content-Security-Policy" content="{rules}"><style>{style}</style>'
    before, after = _read("index.html").replace(_STYLE, head).split(_SCRIPT)
    return before, f'<script type="module">{script}</script>{after}'


def _bundle(entry: str) -> str:
    """Each module becomes a function that returns its exports, after those that it imports."""
    modules: dict[str, str] = {}

    def add(name: str) -> None:
        source = _read(name)
        for _, needed in _IMPORT.findall(source):
            if needed not in modules:
                add(needed)
        exports = ", ".join(exported for _, exported in _EXPORT.findall(source))
        body = _EXPORT.sub(r"\1", _IMPORT.sub(r'const \1 = modules["\2"];', source))
        modules[name] = f'modules["{name}"] = (() => {{\n{body}return {{ {exports} }};\n}})();\n'

    add(entry)
    return "const modules = {};\n" + "".join(modules.values())


def _read(name: str) -> str:
    return (STATIC / name).read_text("utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
