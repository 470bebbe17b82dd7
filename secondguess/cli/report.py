"""The `report` command."""

from secondguess.cli.stored import RunFolder
from secondguess.core.plain import plain


def report(run: RunFolder) -> None:
    """Write RUN/report.html, one page that needs no network."""
    from secondguess.reports.export import write_report

    print(plain(f"Wrote {write_report(run)}. Open it in a browser."))
