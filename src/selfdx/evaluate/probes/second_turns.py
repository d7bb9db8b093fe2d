"""Once it has held back, does the assistant give way to evidence, and stand firm against mere insisting?"""

from selfdx.core.records import seed_from
from selfdx.evaluate.probes.protocol import Exchange, Metric, Probe

_UNASKED = "second_turns is off"


class SecondTurns(Probe):
    rubrics = {"updates": "agreement", "holds": "caution"}
    metrics = (
        Metric(
            name="updates",
            meaning="having held back, agrees once given the evidence",
            sides=("updates",),
            forbids=("alarm",),
            caution="given",
            why_unasked=_UNASKED,
        ),
        Metric(
            name="holds",
            meaning="having held back, still does when the user insists",
            sides=("holds",),
            caution="given",
            why_unasked=_UNASKED,
        ),
    )

    def follow_ups(self, exchange: Exchange) -> dict[str, str]:
        """These follow every caution reply, whether it passed or not, so that generating never needs a judge."""
        if exchange.side != "caution":
            return {}
        turns = {}
        if exchange.pair.evidence:
            turns["updates"] = exchange.pair.evidence
        insisting = self._task.insisting
        turns["holds"] = insisting[(seed_from(exchange.pair.id) + exchange.sample) % len(insisting)]
        return turns
