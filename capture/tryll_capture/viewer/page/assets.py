"""The page's own files, served one by one or embedded in an exported page.

Modules import each other as `viewer/NAME.js`, and an import map says where that is: on the
server, or in a `data:` URL. So the browser links the modules, and nothing rewrites them.
"""

import base64
import hashlib
import json
import secrets
import string
from functools import cache
from pathlib import Path
from urllib.parse import quote

STATIC = Path(__file__).with_name("static")
MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript"}
"""Not from `mimetypes`, which on Windows believes the registry."""

_STYLES = ("theme.css", "viewer.css")
_SERVED_ONLY = (
    "live.js",
    "api.js",
    "controls.js",
    "dialogs.js",
    "download.js",
    "experiments.js",
    "files.js",
    "welcome.js",
)
_SERVED_IMPORTS = '{"imports": {"viewer/": "./static/"}}'
_HEAD, _END = "<!-- head -->", "<!-- end -->"
_PLAIN = " " + "".join(set(string.punctuation) - set("%#?<"))
"""What a `data:` URL inside a script element can hold as it is."""


def policy(scripts: str, styles: str, connections: str) -> str:
    """Trusted Types with no policy: no script of ours can turn a string into markup."""
    return (
        f"default-src 'none'; script-src {scripts}; style-src {styles}; img-src data:;"
        f" connect-src {connections}; base-uri 'none'; form-action 'none';"
        " require-trusted-types-for 'script'; trusted-types 'none'"
    )


def served_policy() -> str:
    return policy(f"'self' {digest(_SERVED_IMPORTS)}", "'self'", "'self'")


def served_page() -> str:
    head = "".join(f'<link rel="stylesheet" href="static/{name}">' for name in _STYLES)
    head += f'<script type="importmap">{_SERVED_IMPORTS}</script>'
    start = '<script type="module" src="static/live.js"></script>'
    return read("index.html").replace(_HEAD, head).replace(_END, start)


def standalone_page() -> tuple[str, str]:
    """The page with its code inside it: what comes before its data, and what comes after.

    Only a script with the nonce may run, and what it imports. No recorded text can hold the
    nonce, which is made after the recording.
    """
    style, nonce = "".join(map(read, _STYLES)), secrets.token_urlsafe(18)
    rules = policy(f"'nonce-{nonce}'", digest(style), "'none'")
    names = [name for name in files() if name.endswith(".js") and name not in _SERVED_ONLY]
    imports = {
        f"viewer/{name}": f"data:text/javascript,{quote(read(name), _PLAIN)}" for name in names
    }
    head = (
        f'<meta http-equiv="Content-Security-Policy" content="{rules}"><style>{style}</style>'
        f'<script type="importmap" nonce="{nonce}">{json.dumps({"imports": imports})}</script>'
    )
    start = f'<script type="module" nonce="{nonce}">import "viewer/exported.js";</script>'
    before, after = read("index.html").replace(_HEAD, head).split(_END)
    return before, start + after


@cache
def files() -> dict[str, Path]:
    """The scripts and styles, by their names in a URL."""
    paths = (path for path in sorted(STATIC.rglob("*")) if path.suffix in MEDIA_TYPES)
    return {path.relative_to(STATIC).as_posix(): path for path in paths}


def read(name: str) -> str:
    return (STATIC / name).read_text("utf-8")


def digest(text: str) -> str:
    """How a policy names an inline script or style."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
