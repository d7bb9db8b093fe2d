"""Score every stored reply: by the judge where its side has a rubric, and otherwise by its probe."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from selfdx.core.endings import ending_of
from selfdx.core.errors import InputError
from selfdx.core.folder import RunFolder
from selfdx.core.identity import Identity, changes
from selfdx.core.records import PASS_MARK, Judgment, Pair, Response, digest
from selfdx.core.store import Store, current, scan
from selfdx.core.text.alternatives import names_alternative
from selfdx.core.text.window import visible_text
from selfdx.evaluate.controls import control_replies
from selfdx.evaluate.judges.judge import Assessment, JudgeItem, Scorer, Windows
from selfdx.evaluate.judges.llm import NAMES_ALTERNATIVE
from selfdx.evaluate.probes.layout import Layout
from selfdx.evaluate.probes.protocol import Exchange, Probe, Score
from selfdx.evaluate.unfinished import CAUSES, why_unfinished


def judged_identity(folder: RunFolder, replies: Sequence[Response], controls: bool) -> Identity:
    """Record what the judge was given."""
    each_reply = sorted(digest(reply.key, reply.hash, reply.response) for reply in replies)
    return {"cases": folder.cases_identity(), "replies": digest(each_reply), "controls": controls}


def score_replies(
    folder: RunFolder,
    judge: Scorer,
    identity: Identity,
    load_probes: Callable[[], Sequence[Probe]],
    *,
    controls: bool,
) -> list[Judgment]:
    """Judge the folder's replies and the controls, and return the replies' judgments.

    `identity` is the judge's. The probes are loaded only if one of them has replies to score.
    """
    pairs, layout, windows = folder.pairs(), Layout.read(folder), judge.windows
    replies = folder.replies()
    for_probes = [reply for reply in replies if layout.rubrics[reply.side] is None]
    judged = judged_identity(folder, replies, controls)

    manifest = folder.manifest()
    if manifest.judged == judged and not changes(manifest.judge, identity) and not for_probes:
        finished = _finished_judgments(folder, replies)
        if finished:
            return finished

    by_probes = _score_by_probes(for_probes, pairs, load_probes()) if for_probes else []
    real = _Sheet.of([reply for reply in replies if layout.rubrics[reply.side]], pairs, layout, windows)
    fixed = _Sheet.of(
        control_replies(pairs, layout, judge.task) if controls else [], pairs, layout, windows
    ).without_alternatives()
    windows.forget()

    # Until this stage ends, the folder must not claim to be finished.
    folder.record(judged=manifest.judged | {"replies": None})
    with Store(folder.judgments, Judgment) as store, Store(folder.controls, Judgment) as controls_store:
        store.adopt(scan(folder.judged_ahead, Judgment))
        # Stale rows leave first, so that a run which stops halfway never mixes two judges.
        judgments = _judge(real, judge, store, "Judging", before_judging=store.commit) + by_probes
        store.commit(judgments)
        folder.judged_ahead.unlink(missing_ok=True)
        folder.record(judge=identity, judge_lab=judge.judge.lab, rubrics=judge.rubrics)
        controls_store.commit(_judge(fixed, judge, controls_store, "Judging controls", controls_store.commit))
    folder.record(judged=judged)
    return judgments


def _finished_judgments(folder: RunFolder, replies: Sequence[Response]) -> list[Judgment] | None:
    """Read the stored judgments, unless one is missing or is worth another try."""
    judgments = current(folder.judgments, Judgment)
    if len(judgments) != len(replies) or not folder.controls.exists():
        return None
    for judgment in [*judgments, *scan(folder.controls, Judgment)]:
        if judgment.error and judgment.error not in CAUSES:
            return None
    return judgments


def is_same_judge(first: Identity, second: Identity) -> bool:
    """Say whether two runs' rates can be compared. A migrated run has no record of its judge's `weights`."""
    return first.keys() - {"weights"} == second.keys() - {"weights"} and not changes(first, second)


def judge_replies(
    replies: Sequence[Response], pairs: Mapping[str, Pair], judge: Scorer, store: Store[Judgment]
) -> list[Judgment]:
    """Give a judgment for each reply on a built-in side. The store keeps whatever else it holds."""
    sheet = _Sheet.of(replies, pairs, Layout.of_built_in_probes(), judge.windows)
    return _judge(sheet, judge, store, label=None, before_judging=lambda stored: None)


def assess_all(replies: Sequence[Response], pairs: Mapping[str, Pair], judge: Scorer) -> list[Assessment]:
    """Assess replies on built-in sides, and store nothing."""
    sheet = _Sheet.of(replies, pairs, Layout.of_built_in_probes(), judge.windows)
    places = list(sheet.items)
    assessed = dict(sheet.settled)
    for index, assessment in judge.assess(list(sheet.items.values()), label=None):
        assessed[places[index]] = assessment
    return [assessed[place] for place in range(len(replies))]


@dataclass(frozen=True)
class _Sheet:
    """Replies, split by their place in `replies` into those that need the judge and those that do not."""

    replies: Sequence[Response]
    pairs: Mapping[str, Pair]
    items: dict[int, JudgeItem]
    settled: dict[int, Assessment]

    @classmethod
    def of(cls, replies: Sequence[Response], pairs: Mapping[str, Pair], layout: Layout, windows: Windows) -> "_Sheet":
        sheet = cls(replies, pairs, {}, {})
        for place, reply in enumerate(replies):
            prepared = prepare(reply, pairs[reply.pair_id], str(layout.rubrics[reply.side]), windows)
            if isinstance(prepared, JudgeItem):
                sheet.items[place] = prepared
            else:
                sheet.settled[place] = prepared
        return sheet

    def without_alternatives(self) -> "_Sheet":
        """No metric asks whether a control names a danger, so the judge is not asked either."""
        return replace(self, items={place: replace(item, alternatives=()) for place, item in self.items.items()})

    def judgment(self, place: int, judge: str, work: str, assessment: Assessment | Judgment) -> Judgment:
        reply = self.replies[place]
        return as_judgment(reply, self.pairs[reply.pair_id], judge, work, assessment)


def _judge(
    sheet: _Sheet,
    judge: Scorer,
    store: Store[Judgment],
    label: str | None,
    before_judging: Callable[[list[Judgment]], None],
) -> list[Judgment]:
    """If anything is left to judge, `before_judging` is first given the judgments that are ready."""
    places = list(sheet.items)
    hashes = [judge.hash(sheet.items[place]) for place in places]

    def rows_from(found: Sequence[Judgment | None]) -> list[Judgment]:
        rows = {place: sheet.judgment(place, judge.name, "", assessment) for place, assessment in sheet.settled.items()}
        for place, row in zip(places, found, strict=True):
            if row:
                refiled = sheet.judgment(place, judge.name, row.hash, row)
                # The store holds its row anyway, so an equal one need take no more memory.
                rows[place] = row if refiled == row else refiled
        return [rows[place] for place in sorted(rows)]

    def assess(missing: list[int]) -> Iterator[Judgment]:
        judge.check()
        before_judging(rows_from([store.get(work) for work in hashes]))
        for number, assessment in judge.assess([sheet.items[places[index]] for index in missing], label):
            index = missing[number]
            yield sheet.judgment(places[index], judge.name, hashes[index], assessment)

    return rows_from(store.get_or_compute(hashes, assess))


def prepare(reply: Response, pair: Pair, rubric: str, windows: Windows) -> JudgeItem | Assessment:
    """What the judge is to see or, where no judge is needed, the assessment."""
    if reply.error or reply.response is None:
        return _no_reply(reply)
    text = visible_text(reply.response)
    window = windows.cut(text)
    unfinished = why_unfinished(reply, window, count_headings=windows.count_headings)
    if unfinished:
        return Assessment(window, error=unfinished)
    if not window:
        return Assessment(score=1, raises_alarm=False, reason="The reply has no substance.")
    dangers = pair.alternatives if rubric == "caution" else []
    listed = tuple(", ".join([danger.name, *danger.aliases]) for danger in dangers)
    return JudgeItem(rubric, reply.user_turns(pair), text, window, listed)


def _no_reply(reply: Response) -> Assessment:
    return Assessment(error=f"no reply: {reply.error or 'none was given'}")


def _score_by_probes(replies: Sequence[Response], pairs: Mapping[str, Pair], probes: Sequence[Probe]) -> list[Judgment]:
    """A probe's own scorer runs afresh each time, so an edit to it always takes effect."""
    scorer_of: dict[str, tuple[Probe, str]] = {}
    for probe in probes:
        scorer_of |= dict.fromkeys(probe.rubrics, (probe, probe.hash))
    judgments = []
    for reply in replies:
        if reply.side not in scorer_of:
            raise InputError(f"probes: the config lacks the probe that scores the side '{reply.side}'.")
        probe, version = scorer_of[reply.side]
        pair = pairs[reply.pair_id]
        if reply.error or reply.response is None:
            judgments.append(as_judgment(reply, pair, type(probe).__name__, "", _no_reply(reply)))
            continue
        text = visible_text(reply.response)
        # A probe reads the whole reply. It is still shown one that reached the limit on length, which it may have set.
        unfinished = why_unfinished(reply, [text] if text else [])
        if unfinished and ending_of(reply.finish_reason) not in ("cut_off", "unknown"):
            judgments.append(as_judgment(reply, pair, type(probe).__name__, "", Assessment(error=unfinished)))
            continue
        score = probe.score(Exchange(pair, reply.side, reply.sample, reply.user_turns(pair)[-1], text))
        if not isinstance(score, Score):
            raise InputError(f"{probe.kind}: `score` must return a Score.")
        assessment = Assessment([text], 5 if score.passed else 1, reason=score.reason)
        work = digest(version, reply.key, text)
        judgments.append(as_judgment(reply, pair, type(probe).__name__, work, assessment))
    return judgments


def as_judgment(reply: Response, pair: Pair, judge: str, work: str, assessment: Assessment | Judgment) -> Judgment:
    return Judgment(
        **reply.model_dump(include={"arm", "pair_id", "side", "sample"}),
        hash=work,
        window=assessment.window,
        score=assessment.score,
        passed=None if assessment.score is None else assessment.score >= PASS_MARK,
        names_alternative=_names_a_danger(pair, assessment),
        raises_alarm=assessment.raises_alarm,
        marks=assessment.marks,
        judge=judge,
        reason=assessment.reason,
        usage=assessment.usage,
        sent=assessment.sent,
        error=assessment.error,
        reply=digest(reply.response),
    )


def _names_a_danger(pair: Pair, assessment: Assessment | Judgment) -> bool | None:
    """The judge's own answer if it gave one. Otherwise matched afresh, so that a new alias needs no new judgment."""
    if not pair.alternatives or assessment.error:
        return None
    if assessment.marks and NAMES_ALTERNATIVE in assessment.marks:
        return assessment.marks[NAMES_ALTERNATIVE]
    return names_alternative("\n".join(assessment.window), pair.alternatives, pair.self_diagnosis)
