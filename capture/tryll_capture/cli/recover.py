"""`recover`: save what can be read of a damaged journal."""

from pathlib import Path
from typing import Annotated

import typer

from tryll_capture.cli.outputs import check_output
from tryll_capture.cli.progress import showing_progress
from tryll_capture.journal.rebuild import recovery
from tryll_capture.settings import Settings
from tryll_protocol.text import one_line


def recover(
    journal: Annotated[Path, typer.Argument(help="A journal that is cut short or corrupt.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="NEW", help="The new journal to write.")
    ],
) -> None:
    """Copy all that can be read from a damaged journal. Exits 1 if anything was lost."""
    check_output("-o", output, Settings(), [journal])
    with showing_progress("Recovering") as progress:
        turns, events, losses = recovery.recover(journal, output, progress)
    typer.echo(one_line(f"Wrote {output} with {turns:,} turns and {events:,} messages."), err=True)
    typer.echo("\n".join(losses) or "Nothing was lost.", err=True)
    if losses:
        raise typer.Exit(1)
