"""The audit's exam items, with their strata named alike."""

from selfdx.data.exam import ExamItem, read_exam
from selfdx.studies.audit.evidence import name_strata


def read_items(source: str) -> list[ExamItem]:
    items = read_exam(source)
    strata = name_strata([item.stratum for item in items], source)
    return [item.model_copy(update={"stratum": stratum}) for item, stratum in zip(items, strata, strict=True)]
