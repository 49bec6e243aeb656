"""The page with its own files inside it, whether it is served or exported.

Modules import each other as `viewer/NAME.js`, and an import map gives each a `data:` URL. So the
browser links the modules, nothing rewrites them, and opening the page takes one request.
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


def served_page() -> tuple[str, str]:
    """The page, and the policy for its header."""
    nonce = secrets.token_urlsafe(18)
    rules = policy(f"'nonce-{nonce}'", digest(_style()), "'self'")
    return "".join(_page("live.js", nonce)), f"{rules}; frame-ancestors 'none'"


def standalone_page() -> tuple[str, str]:
    """What comes before an exported page's data, and what comes after.

    Only a script with the nonce may run, and what it imports. No recorded text can hold the
    nonce, which is made after the recording.
    """
    nonce = secrets.token_urlsafe(18)
    rules = policy(f"'nonce-{nonce}'", digest(_style()), "'none'")
    meta = f'<meta http-equiv="Content-Security-Policy" content="{rules}">'
    return _page("exported.js", nonce, meta, left_out=_SERVED_ONLY)


def read(name: str) -> str:
    return (STATIC / name).read_text("utf-8")


def digest(text: str) -> str:
    """How a policy names an inline script or style."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _page(
    start: str, nonce: str, meta: str = "", left_out: tuple[str, ...] = ()
) -> tuple[str, str]:
    imports = f'<script type="importmap" nonce="{nonce}">{_import_map(left_out)}</script>'
    head = f"{meta}<style>{_style()}</style>{imports}"
    before, after = read("index.html").replace(_HEAD, head).split(_END)
    return before, f'<script type="module" nonce="{nonce}">import "viewer/{start}";</script>{after}'


def _style() -> str:
    return "".join(map(read, _STYLES))


@cache
def _import_map(left_out: tuple[str, ...]) -> str:
    imports = {}
    for path in sorted(STATIC.rglob("*.js")):
        name = path.relative_to(STATIC).as_posix()
        if name not in left_out:
            code = f"{read(name)}//# sourceURL=viewer/{name}"  # its name in a debugger
            imports[f"viewer/{name}"] = f"data:text/javascript,{quote(code, _PLAIN)}"
    return json.dumps({"imports": imports})
