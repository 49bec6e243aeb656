"""A comparison as one offline page."""

from collections.abc import Iterator
from pathlib import Path

from tryll_capture.report.document import render
from tryll_protocol.analysis.diff import diff_words
from tryll_protocol.comparison.result import Comparison


def comparison_page(comparison: Comparison, before: str, after: str) -> Iterator[bytes]:
    """`before` and `after` are the recordings' names."""
    template = Path(__file__).with_suffix(".html")
    return render(template, comparison=comparison, names=(before, after), diff_words=diff_words)
