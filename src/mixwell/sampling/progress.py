"""Progress bars: in a terminal, in a notebook, or none."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from html import escape
from typing import Any

# The label of a bar, how much is done, and out of how much.
Bars = Callable[[], Sequence[tuple[str, int, int]]]
Refresh = Callable[[], None]


@contextmanager
def _in_terminal(bars: Bars) -> Iterator[Refresh]:
    from rich import progress
    from rich.console import Console

    display = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True),
        auto_refresh=False,
    )
    tasks = [display.add_task(label, total=total) for label, _, total in bars()]

    def refresh() -> None:
        for task, (label, done, total) in zip(tasks, bars(), strict=True):
            display.update(task, description=label, completed=done, total=total)
        display.refresh()

    with display:
        yield refresh
        refresh()


@contextmanager
def _in_notebook(bars: Bars) -> Iterator[Refresh]:
    """Plain HTML, which needs no widget extension."""
    from IPython.display import HTML, display

    def render() -> Any:
        rows = (
            f'<div><progress value="{done}" max="{total}"></progress> {escape(label)} {done}/{total}</div>'
            for label, done, total in bars()
        )
        return HTML("".join(rows))

    handle = display(render(), display_id=True)
    yield lambda: handle.update(render())
    handle.update(render())


def progress_bars(bars: Bars, enabled: bool) -> AbstractContextManager[Refresh]:
    """Shows the bars while the block runs. The block calls what it is given to redraw them."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if enabled and hasattr(shell, "kernel"):
        return _in_notebook(bars)
    if enabled and sys.stderr.isatty():
        return _in_terminal(bars)
    return nullcontext(lambda: None)
