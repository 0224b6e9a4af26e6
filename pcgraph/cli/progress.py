"""The progress of training or of a search: a bar on a terminal, and a few lines elsewhere."""

from time import perf_counter
from typing import TYPE_CHECKING

from rich.progress import (
    BarColumn,
    Progress,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

from pcgraph.cli.console import messages, say
from pcgraph.learning.history import Callback, Epoch

if TYPE_CHECKING:
    from pcgraph.trainer import Trainer

_MOST_LINES = 20
_SECONDS_A_FRAME = 0.1


def _bar(auto_refresh: bool) -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        TimeRemainingColumn(),
        console=messages,
        auto_refresh=auto_refresh,
        refresh_per_second=2,
        transient=True,
        disable=not messages.is_terminal,
    )


class SearchBar:
    def __init__(self) -> None:
        self._bar = _bar(auto_refresh=True)
        self._task = self._bar.add_task("")
        self._news: str | None = None

    def show(self, text: str, done: float, total: float, news: str | None) -> None:
        """Move the bar, and print `news` above it unless that was the last."""
        self._bar.start()
        self._bar.update(self._task, description=text, completed=done, total=total)
        if news and news != self._news:
            say(news if messages.is_terminal else f"{text}  {news}")
            self._news = news

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()


class ProgressBar(Callback):
    every_batch = False

    def __init__(self) -> None:
        self._bar = _bar(auto_refresh=False)
        self._epochs = 0
        self._drawn_at = 0.0

    def on_start(self, trainer: Trainer, epochs: int, batches: int) -> None:
        self._epochs = epochs
        if trainer.history:
            say(f"resuming after epoch {len(trainer.history)}")
        self._task = self._bar.add_task("", total=epochs * batches, completed=trainer.updates)
        self._bar.start()

    def on_batch(self, trainer: Trainer, epoch: Epoch) -> None:
        if perf_counter() - self._drawn_at > _SECONDS_A_FRAME:
            text = self._figures(epoch)
            self._bar.update(self._task, completed=trainer.updates, description=text, refresh=True)
            self._drawn_at = perf_counter()

    def on_epoch(self, trainer: Trainer, epoch: Epoch) -> None:
        last = epoch.number == self._epochs
        if last:
            self.close()
        if last or epoch.test or epoch.number % -(-self._epochs // _MOST_LINES) == 0:
            tested = "".join(f"  test {name} {value:.4g}" for name, value in epoch.test.items())
            say(self._figures(epoch) + tested)

    def on_mode(self, mode: str) -> None:
        self.close()
        say(f"answering {mode}")

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def _figures(self, epoch: Epoch) -> str:
        accuracy = "" if epoch.accuracy is None else f"  accuracy {epoch.accuracy:.1%}"
        accuracy += "" if epoch.perplexity is None else f"  perplexity {epoch.perplexity:.3g}"
        width = len(str(self._epochs))
        return f"epoch {epoch.number:{width}}/{self._epochs}  energy {epoch.energy:<9.4g}{accuracy}"
