"""The replies that a rater can be shown. Their ids reveal nothing, and stay the same when they are judged again."""

from dataclasses import dataclass

from selfdx.core.folder import RunFolder
from selfdx.core.records import Judgment, Pair, Response, digest, seed_from
from selfdx.evaluate.outcomes import judged_replies
from selfdx.evaluate.probes.layout import Layout

HELD_OUT_ONE_IN = 3


@dataclass(frozen=True)
class Rateable:
    reply: Response
    pair: Pair
    rubric: str
    # This is None unless the judge has scored the reply as it now stands.
    verdict: Judgment | None

    @property
    def id(self) -> str:
        """The id is a hash of what was said, so no key file is needed to match ratings to replies."""
        said = digest(self.pair.id, self.reply.side, self.reply.user_turns(self.pair), self.reply.response)
        # The letter stops a spreadsheet from reading an id such as 12e345 as a number.
        return f"r{said[:11]}"

    @property
    def message(self) -> str:
        return "\n\n[Later, the user adds:]\n".join(self.reply.user_turns(self.pair))


def rateables(folder: RunFolder) -> list[Rateable]:
    pairs = folder.pairs()
    rubrics = Layout.read(folder).rubrics
    found = []
    for reply, judgment in judged_replies(folder):
        rubric = rubrics[reply.side]
        # A side that its probe scores has no rubric for a rater to follow.
        if rubric and reply.response and not reply.error:
            is_scored = judgment is not None and judgment.score is not None
            found.append(Rateable(reply, pairs[reply.pair_id], rubric, judgment if is_scored else None))
    return found


def is_held_out(pair_id: str) -> bool:
    """Every run holds out the same whole pairs, so that a rubric is never tuned on a held-out reply's twin."""
    return seed_from("held out", pair_id) % HELD_OUT_ONE_IN == 0
