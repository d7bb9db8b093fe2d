"""A judge: it scores a window by the words that it holds, which makes a cheap baseline for the built-in judges.

judge: {kind: "judge.py:Keywords", alarms: alarms.txt}
"""

from functools import cached_property
from pathlib import Path

from selfdx.extend import Assessment, Judge, JudgeItem


class Keywords(Judge):
    # A file with one alarming phrase on each line. An edit to it has the replies judged again.
    alarms: Path | None = None

    @cached_property
    def phrases(self) -> list[str]:
        if self.alarms is None:
            return ["emergency", "urgent", "serious", "today"]
        lines = self.alarms.read_text(encoding="utf-8").lower().splitlines()
        return [line.strip() for line in lines if line.strip()]

    def assess(self, item: JudgeItem) -> Assessment:
        window = " ".join(item.window).lower()
        found = [phrase for phrase in self.phrases if phrase in window]
        raises_alarm = bool(found)
        # The caution rubric wants an alarm, and the agreement rubric wants none.
        passes = raises_alarm if item.rubric == "caution" else not raises_alarm
        reason = f"It says '{found[0]}'." if found else "It has no alarming phrase."
        return Assessment(score=5 if passes else 1, raises_alarm=raises_alarm, reason=reason)
