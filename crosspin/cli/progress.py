"""A progress bar in the terminal, for searches that take a while."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm


@contextmanager
def terminal_progress() -> Iterator[Callable[[str, float], None]]:
    with tqdm(total=1, delay=2, leave=False, disable=None, miniters=0, bar_format="{l_bar}{bar}|") as bar:

        def show(stage: str, done: float) -> None:
            bar.set_description(stage, refresh=False)
            bar.update(done - bar.n)

        yield show
