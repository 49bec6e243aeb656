"""Static offline pages, such as a report. They run no script and load nothing."""

import time
from collections.abc import Iterator
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from tryll_capture.page import assets

TEMPLATES = Path(__file__).with_name("templates")
UNKNOWN = "\N{EN DASH}"


def render(template: Path, /, **values: object) -> Iterator[bytes]:
    """A Jinja template that extends `base.html`. Every value in it is escaped.

    The policy forbids `style` attributes. static/document.css has the classes, and a `.css` file
    with the template's name adds to them.
    """
    environment = Environment(
        loader=FileSystemLoader([template.parent, TEMPLATES]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {each.__name__: each for each in _FILTERS}
    style = assets.read("theme.css") + assets.read("document.css")
    if template.with_suffix(".css").exists():
        style += template.with_suffix(".css").read_text("utf-8")
    policy = assets.policy(scripts="'none'", styles=assets.digest(style), connections="'none'")
    page = environment.get_template(template.name)
    for piece in page.generate(values, style=Markup(style), policy=policy):
        yield piece.encode(errors="replace")


def amount(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(ms: float | None) -> str:
    if ms is None:
        return UNKNOWN
    return f"{amount(ms / 1000)} s" if abs(ms) >= 1000 else f"{ms:.0f} ms"


def percent(share: float | None) -> str:
    """Of a share from 0 to 1. One turn in thousands is not rounded to none."""
    if share is None:
        return UNKNOWN
    return "<0.1%" if 0 < share < 0.001 else f"{round(share * 100, 1):g}%"


def moment(unix_ms: int) -> str:
    """In the local time of the machine that makes the page."""
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(unix_ms / 1000))


_FILTERS = (amount, plural, duration, percent, moment)
