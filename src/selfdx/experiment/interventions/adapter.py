"""A LoRA adapter that was trained elsewhere."""

from pathlib import Path

from selfdx.experiment.interventions.protocol import ArmContext, Intervention, Variant


class ReadyAdapter(Intervention):
    folder: Path

    def variants(self, arm: ArmContext) -> list[Variant]:
        return [Variant(adapter=self.folder)]
