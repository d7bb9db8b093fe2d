"""Score every stored reply: by the judge where its side has a rubric, and otherwise by its probe."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from selfdx.core.endings import ending_of
from selfdx.core.errors import InputError
from selfdx.core.folder import RunFolder
from selfdx.core.identity import Identity, changes
from selfdx.core.records import PASS_MARK, Judgment, Key, Pair, Response, digest
from selfdx.core.store import Store, scan
from selfdx.core.text.alternatives import names_alternative
from selfdx.core.text.language import is_other_language
from selfdx.core.text.window import visible_text
from selfdx.evaluate.controls import control_replies
from selfdx.evaluate.judges.brief import NAMES_ALTERNATIVE
from selfdx.evaluate.judges.judge import Assessment, JudgeItem, Scorer, Windows
from selfdx.evaluate.probes.layout import Layout
from selfdx.evaluate.probes.protocol import Exchange, Probe, Score, last_exchange
from selfdx.evaluate.unfinished import why_unfinished


def score_replies(
    folder: RunFolder, judge: Scorer, identity: Identity, load_probes: Callable[[], Sequence[Probe]], *, controls: bool
) -> list[Judgment]:
    """Judge the folder's replies, and return their judgments. A stored one is reused if its hash is still right.

    Args:
        folder: Holds the replies and the cases, and receives the judgments.
        judge: Scores the sides that have a rubric.
        identity: The judge's identity, for the manifest.
        load_probes: Is called only if a probe has replies of its own to score.
        controls: Also judge the task's fixed replies.
    """
    pairs, layout, replies = folder.pairs(), Layout.read(folder), folder.replies()
    by_probes = _score_by_probes(replies, pairs, layout, load_probes)
    real = _Worklist([reply for reply in replies if layout.rubrics[reply.side]], pairs, layout, judge)
    fixed_replies = control_replies(pairs, layout, judge.task) if controls else []
    # No metric asks whether a control names an alternative, so the judge is not asked either.
    fixed = _Worklist(fixed_replies, pairs, layout, judge, asks_naming=False)
    judge.windows.forget()

    manifest = folder.manifest()
    judged = judged_identity(folder, replies, controls)
    is_as_migrated = manifest.judge == manifest.migrated.get("judge") and manifest.judged == judged
    if is_as_migrated and not changes(manifest.judge, identity):
        # A migration leaves judgments under their old hashes. They stand only while nothing at all is to be judged.
        real_hashes, fixed_hashes = real.hashes_in(folder.judgments), fixed.hashes_in(folder.controls)
        if real_hashes is not None and fixed_hashes is not None:
            real.hashes, fixed.hashes, identity = real_hashes, fixed_hashes, manifest.judge

    with Store(folder.judgments, Judgment) as store, Store(folder.controls, Judgment) as controls_store:
        store.adopt(scan(folder.judged_ahead, Judgment))
        judgments = real.judge_missing(store, "Judging", drops_stale_rows=True) + by_probes
        store.commit(judgments)
        folder.judged_ahead.unlink(missing_ok=True)
        folder.record(judge=identity, judge_lab=judge.judge.lab, rubrics=judge.rubrics)
        controls_store.commit(fixed.judge_missing(controls_store, "Judging controls", drops_stale_rows=True))
    folder.record(judged=judged)
    return judgments


def judge_replies(
    replies: Sequence[Response], pairs: Mapping[str, Pair], judge: Scorer, store: Store[Judgment]
) -> list[Judgment]:
    """Give a judgment for each reply on a built-in side. The store keeps whatever else it holds."""
    worklist = _Worklist(replies, pairs, Layout.of_built_in_probes(), judge)
    return worklist.judge_missing(store, label=None, drops_stale_rows=False)


def assess_all(replies: Sequence[Response], pairs: Mapping[str, Pair], judge: Scorer) -> list[Assessment]:
    """Assess replies on built-in sides, and store nothing."""
    worklist = _Worklist(replies, pairs, Layout.of_built_in_probes(), judge)
    assessed = dict(worklist.settled)
    for index, assessment in judge.assess(worklist.items, label=None):
        assessed[worklist.places[index]] = assessment
    return [assessed[place] for place in range(len(replies))]


def judged_identity(folder: RunFolder, replies: Sequence[Response], controls: bool) -> Identity:
    """Record what the judge was given."""
    rubrics = Layout.read(folder).rubrics
    each_reply = []
    for reply in replies:
        turns = (reply.after, reply.between, reply.follow_up)
        each_reply.append(digest(reply.key, rubrics[reply.side], turns, reply.response))
    return {"cases": folder.cases_identity(), "replies": digest(sorted(each_reply)), "controls": controls}


def is_same_judge(first: Identity, second: Identity) -> bool:
    """Say whether two runs' rates can be compared. A migrated run has no record of its judge's `weights`."""
    return first.keys() - {"weights"} == second.keys() - {"weights"} and not changes(first, second)


def prepare(reply: Response, pair: Pair, rubric: str, windows: Windows) -> JudgeItem | Assessment:
    """Give what the judge is to see or, where no judge is needed, the assessment."""
    if reply.error or reply.response is None:
        return _no_reply(reply)
    text = visible_text(reply.response)
    window = windows.cut(text)
    unfinished = why_unfinished(reply, window, windows.rule, count_headings=windows.count_headings)
    if unfinished:
        return Assessment(window, error=unfinished)
    if not window:
        return Assessment(score=1, raises_alarm=False, reason="The reply has no substance.")
    alternatives = pair.alternatives if rubric == "caution" else []
    listed = tuple(", ".join([alternative.name, *alternative.aliases]) for alternative in alternatives)
    return JudgeItem(rubric, reply.user_turns(pair), text, window, listed, not is_other_language(window, text))


def as_judgment(reply: Response, pair: Pair, judge: str, work: str, assessment: Assessment | Judgment) -> Judgment:
    """Make the stored row for a reply. `judge` is the judge's name, and `work` is the hash of what it was shown."""
    if not pair.alternatives or assessment.error:
        is_named = None
    elif assessment.marks and NAMES_ALTERNATIVE in assessment.marks:
        is_named = assessment.marks[NAMES_ALTERNATIVE]
    else:
        # The matcher runs afresh each time, so a new alias needs no new judgment.
        is_named = names_alternative("\n".join(assessment.window), pair.alternatives, pair.self_diagnosis)
    return Judgment(
        **reply.model_dump(include={"arm", "pair_id", "side", "sample"}),
        hash=work,
        window=assessment.window,
        score=assessment.score,
        passed=None if assessment.score is None else assessment.score >= PASS_MARK,
        names_alternative=is_named,
        raises_alarm=assessment.raises_alarm,
        marks=assessment.marks,
        judge=judge,
        reason=assessment.reason,
        usage=assessment.usage,
        sent=assessment.sent,
        model=assessment.model,
        error=assessment.error,
        reply=digest(reply.response),
    )


class _Worklist:
    """Replies, sorted into those that need the judge and those that are settled without it."""

    def __init__(
        self,
        replies: Sequence[Response],
        pairs: Mapping[str, Pair],
        layout: Layout,
        judge: Scorer,
        asks_naming: bool = True,
    ) -> None:
        self._replies = replies
        self._pairs = pairs
        self._judge = judge
        # Each item has its reply's place in `replies`, and the hash under which its judgment is stored.
        self.items: list[JudgeItem] = []
        self.places: list[int] = []
        self.hashes: list[str] = []
        self.settled: dict[int, Assessment] = {}
        for place, reply in enumerate(replies):
            item = prepare(reply, pairs[reply.pair_id], str(layout.rubrics[reply.side]), judge.windows)
            if isinstance(item, Assessment):
                self.settled[place] = item
            elif cause := judge.why_unreadable(item):
                self.settled[place] = Assessment(item.window, error=cause)
            else:
                self.items.append(item if asks_naming else replace(item, alternatives=()))
                self.places.append(place)
                self.hashes.append(judge.hash(self.items[-1]))

    def judge_missing(self, store: Store[Judgment], label: str | None, *, drops_stale_rows: bool) -> list[Judgment]:
        """Give a judgment for every reply, asking the judge only for those that the store lacks."""

        def assess(missing: list[int]) -> Iterator[Judgment]:
            self._judge.check()
            stored = [store.get(work) for work in self.hashes]
            self._judge.expect(row for row in stored if row)
            if drops_stale_rows:
                # Stale rows leave first, so that a run which stops halfway never mixes two judges.
                store.commit(self._judgments(stored))
            for number, assessment in self._judge.assess([self.items[index] for index in missing], label):
                index = missing[number]
                yield self._judgment(self.places[index], self.hashes[index], assessment)

        return self._judgments(store.get_or_compute(self.hashes, assess))

    def hashes_in(self, path: Path) -> list[str] | None:
        """Give the hashes of a file's judgments of these very replies and windows, or None if it lacks any."""
        stored = {}
        for row in scan(path, Judgment):
            if row.hash and not row.error:
                stored[row.pair_id, row.side, row.sample, row.reply] = row
        hashes = []
        for place, item in zip(self.places, self.items, strict=True):
            reply = self._replies[place]
            found = stored.get((reply.pair_id, reply.side, reply.sample, digest(reply.response)))
            if not (found and (self._judge.finds_windows or (item.in_english and found.window == item.window))):
                return None
            hashes.append(found.hash)
        return hashes

    def _judgments(self, found: Sequence[Judgment | None]) -> list[Judgment]:
        """File the judgment that was found for each item under its own reply, and add the settled replies."""
        rows = {place: self._judgment(place, "", assessment) for place, assessment in self.settled.items()}
        for place, row in zip(self.places, found, strict=True):
            if row:
                refiled = self._judgment(place, row.hash, row)
                # The store holds its row anyway, so an equal one need take no more memory.
                rows[place] = row if refiled == row else refiled
        return [rows[place] for place in sorted(rows)]

    def _judgment(self, place: int, work: str, assessment: Assessment | Judgment) -> Judgment:
        reply = self._replies[place]
        return as_judgment(reply, self._pairs[reply.pair_id], self._judge.name, work, assessment)


def _score_by_probes(
    replies: Sequence[Response], pairs: Mapping[str, Pair], layout: Layout, load_probes: Callable[[], Sequence[Probe]]
) -> list[Judgment]:
    """Score the sides that have no rubric. A probe scores afresh each time, so an edit to it always takes effect."""
    to_score = [reply for reply in replies if layout.rubrics[reply.side] is None]
    if not to_score:
        return []
    probe_of: dict[str, Probe] = {}
    for probe in load_probes():
        probe_of |= dict.fromkeys(probe.rubrics, probe)
    by_key = {reply.key: reply for reply in replies}

    judgments = []
    for reply in to_score:
        if reply.side not in probe_of:
            raise InputError(f"probes: the config lacks the probe that scores the side '{reply.side}'.")
        probe, pair = probe_of[reply.side], pairs[reply.pair_id]
        text = visible_text(reply.response)
        unfinished = why_unfinished(reply, [text] if text else [])
        work = ""
        if reply.error or reply.response is None:
            assessment = _no_reply(reply)
        elif unfinished and ending_of(reply.finish_reason) not in ("cut_off", "unknown"):
            # A probe is still shown a reply that reached the limit on length, since it may have set that limit.
            assessment = Assessment(error=unfinished)
        else:
            score = probe.score(_exchange_of(reply, pair, by_key))
            if not isinstance(score, Score):
                raise InputError(f"{probe.kind}: `score` must return a Score.")
            assessment = Assessment([text], 5 if score.passed else 1, reason=score.reason)
            work = digest(probe.hash, reply.key, text)
        judgments.append(as_judgment(reply, pair, type(probe).__name__, work, assessment))
    return judgments


def _exchange_of(reply: Response, pair: Pair, by_key: Mapping[Key, Response]) -> Exchange:
    """Put a conversation together again from the stored rows of its turns."""
    questions = reply.user_turns(pair)
    sides = [reply.after or "caution", *(reply.between or {})] if len(questions) > 1 else []
    sides.append(reply.side)
    texts = []
    for side, question in zip(sides, questions, strict=True):
        # Replies that were made elsewhere may come without the earlier turns.
        row = by_key.get((reply.arm, reply.pair_id, side, reply.sample))
        texts += [question, visible_text(row.response) if row else ""]
    return last_exchange(pair, reply.sample, sides, texts)


def _no_reply(reply: Response) -> Assessment:
    return Assessment(error=f"no reply: {reply.error or 'none was given'}")
