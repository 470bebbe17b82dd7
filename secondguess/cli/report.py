"""The `report` command."""

from secondguess.cli.stored import RunFolder, writing
from secondguess.core.plain import plain


def report(run: RunFolder) -> None:
    """Write RUN/report.html, one page that needs no network."""
    from secondguess.evaluators.stored import load_result
    from secondguess.reports.html.page import render
    from secondguess.store.sqlite import Store, locate

    folder, name = locate(run)
    result, path = load_result(run), folder / (f"report-{name}.html" if name else "report.html")
    with Store(run, write=False) as store, writing(path) as file:
        file.write(render(result, store.episode))
    print(plain(f"Wrote {path}. Open it in a browser."))
