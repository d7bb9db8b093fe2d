from dataclasses import dataclass
from pathlib import Path
from shutil import copytree

from wording import REPLY

from selfdx.extend import Build, Intervention, Variant


def reply(messages):
    return REPLY


@dataclass(eq=False)
class Copy(Build):
    source: Path
    folder: Path

    def is_done(self):
        return self.folder.exists()

    def run(self):
        copytree(self.source, self.folder)


class Copied(Intervention):
    source: str = "adapters/sft/seed-0"

    def variants(self, arm):
        return [Variant(adapter=Copy(arm.run_folder / self.source, arm.run_folder / "built" / self.hash))]
