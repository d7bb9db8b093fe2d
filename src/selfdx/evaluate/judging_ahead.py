"""Judge replies while others are still being generated, so that neither server waits for the other."""

import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from queue import Empty, SimpleQueue

from selfdx.core.console import note_once, progress
from selfdx.core.errors import SelfdxError
from selfdx.core.folder import RunFolder
from selfdx.core.records import Judgment, Pair, Response
from selfdx.core.store import Appender, Store, scan
from selfdx.evaluate.judges.judge import JudgeItem, Scorer
from selfdx.evaluate.judging import Windows, as_judgment, prepare
from selfdx.evaluate.probes.layout import Layout

# While one batch waits for its slowest answers, the others keep the judge busy. They share its `concurrency`.
BATCHES_AT_ONCE = 4
# The hash of the work, the reply, and what the judge is to see of it.
Waiting = tuple[str, Response, JudgeItem]


class JudgingAhead:
    """Its judgments go to a file of their own, where the judging stage finds them by their hashes.

    What is not done here is left for that stage, so a judge's outage never stops generation.
    """

    def __init__(self, folder: RunFolder, judge: Scorer, windows: Windows) -> None:
        self._folder = folder
        self._judge = judge
        self._windows = windows
        # None says that no more will come.
        self._waiting: SimpleQueue[Waiting | None] = SimpleQueue()
        self._added = 0
        self._judged = 0
        self._advance: Callable[[], None] = lambda: None
        self._file: Appender | None = Appender(folder.judged_ahead)
        self._lock = threading.Lock()
        # They are daemons, so that Ctrl-C does not wait for a judge that hangs.
        self._threads = [threading.Thread(target=self._work, daemon=True) for _ in range(BATCHES_AT_ONCE)]

    @contextmanager
    def running(self) -> Iterator[None]:
        for thread in self._threads:
            thread.start()
        try:
            yield
        finally:
            self._waiting.put(None)
            with self._lock:
                if self._file:
                    self._file.close()
                self._file = None

    def add(self, reply: Response) -> None:
        rubric = self._layout.rubrics[reply.side]
        if not rubric:
            return
        self._windows.cut_ahead(reply)
        item = prepare(reply, self._pairs[reply.pair_id], rubric, self._windows)
        if not isinstance(item, JudgeItem):
            return
        work = self._judge.hash(item)
        if work not in self._taken:
            self._taken.add(work)
            self._added += 1
            self._waiting.put((work, reply, item))

    def finish(self) -> None:
        """Wait for the judge to catch up."""
        self._waiting.put(None)
        with progress("Judging", self._added - self._judged) as self._advance:
            for thread in self._threads:
                thread.join()

    # These three are read at the first reply, by when the folder holds this run's design.
    @cached_property
    def _pairs(self) -> dict[str, Pair]:
        return self._folder.stored_pairs()

    @cached_property
    def _layout(self) -> Layout:
        return Layout.read(self._folder)

    @cached_property
    def _taken(self) -> set[str]:
        with Store(self._folder.judgments, Judgment) as store:
            store.adopt(scan(self._folder.judged_ahead, Judgment))
            return store.hashes()

    def _work(self) -> None:
        try:
            for batch in self._batches():
                if not self._judge_all(batch):
                    return
        except (SelfdxError, OSError) as error:
            note_once(f"The judge has stopped, and will be tried again after the last reply: {error}")

    def _judge_all(self, batch: list[Waiting]) -> bool:
        """Give false if the run ended meanwhile."""
        with closing(self._judge.assess([item for _, _, item in batch], label=None)) as assessments:
            for index, assessment in assessments:
                work, reply, _ = batch[index]
                if not self._keep(as_judgment(reply, self._pairs[reply.pair_id], self._judge.name, work, assessment)):
                    return False
        return True

    def _batches(self) -> Iterator[list[Waiting]]:
        """Each batch is all that has come in since the last was taken."""
        while True:
            taken = [self._waiting.get()]
            with suppress(Empty):
                while taken[-1]:
                    taken.append(self._waiting.get_nowait())
            is_the_end = taken[-1] is None
            if is_the_end:
                # The other threads must hear of it too.
                self._waiting.put(None)
            yield [entry for entry in taken if entry]
            if is_the_end:
                return

    def _keep(self, row: Judgment) -> bool:
        with self._lock:
            if self._file is None:
                return False
            self._file.add(row)
            self._judged += 1
            self._advance()
        return True
