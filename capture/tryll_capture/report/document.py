"""Static offline pages, such as a report. They run no script and load nothing."""

from collections.abc import Iterator
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from tryll_capture.viewer.page import assets
from tryll_capture.viewer.page.figures import amount, moment, percent
from tryll_protocol.text import plural
from tryll_protocol.turns.details import dollars, duration

TEMPLATES = Path(__file__).parent
_FILTERS = (amount, plural, dollars, duration, percent, moment)


def render(template: Path, /, **values: object) -> Iterator[bytes]:
    """A Jinja template that extends `base.html`. Every value in it is escaped.

    The policy forbids `style` attributes. document.css has the classes, and a `.css` file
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
    style = assets.read("theme.css") + (TEMPLATES / "document.css").read_text("utf-8")
    if template.with_suffix(".css").exists():
        style += template.with_suffix(".css").read_text("utf-8")
    policy = assets.policy(scripts="'none'", styles=assets.digest(style), connections="'none'")
    page = environment.get_template(template.name)
    for piece in page.generate(values, style=Markup(style), policy=policy):
        yield piece.encode(errors="replace")
