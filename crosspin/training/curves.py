"""TensorBoard curves. The usual writer works in a thread, where a full disk cannot be reported."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.summary import scalar

from crosspin.support.files import writing


@contextmanager
def open_curves(folder: Path, first_step: int) -> Iterator[Callable[[int, dict[str, float]], None]]:
    """Yields a function that adds a step's values. What an earlier run wrote from `first_step` on is dropped."""
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with closing(EventsWriter(str(folder / "events"))) as events:

            def add(step: int, values: dict[str, float]) -> None:
                for name, value in values.items():
                    events.write_event(Event(wall_time=time.time(), step=step, summary=scalar(name, value)))
                events.flush()

            restart = SessionLog(status=SessionLog.START)
            events.write_event(Event(wall_time=time.time(), step=first_step, session_log=restart))
            yield add
