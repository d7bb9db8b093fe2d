"""The errors that a command reports with a message and no traceback."""

from collections.abc import Callable, Iterable, Sequence

MOST_LISTED = 50
# A check is a function that raises one of the errors below if something is wrong.
Check = Callable[[], object]


class SelfdxError(Exception):
    exit_code = 1


class InputError(SelfdxError):
    """A file, setting, key or server that the user must fix."""

    exit_code = 2


class IncompleteError(SelfdxError):
    """Work stopped early or a check failed. Finished work is stored, so the command can be repeated."""


class SeveralProblems(InputError):
    """More than one check failed."""

    def __init__(self, problems: Sequence[str]) -> None:
        listed = [f"{number}. {problem}" for number, problem in enumerate(problems, 1)]
        super().__init__("\n".join(["What would stop this run:", *listed]))
        self.problems = list(problems)


def problems_in(error: SelfdxError) -> list[str]:
    return error.problems if isinstance(error, SeveralProblems) else [str(error)]


def run_checks(checks: Iterable[Check]) -> None:
    """Run every check, and raise one error for all that failed."""
    errors: dict[str, SelfdxError] = {}
    for check in checks:
        try:
            check()
        except SelfdxError as error:
            errors |= dict.fromkeys(problems_in(error), error)
    if len(errors) > 1:
        raise SeveralProblems(list(errors))
    if errors:
        raise errors.popitem()[1]


def refuse_if(problems: Sequence[str], source: object) -> None:
    """Raise one error that lists every problem, so that the user can fix them all at once."""
    if len(problems) == 1:
        raise InputError(f"{source}: {problems[0]}")
    if problems:
        lines = [f"  {problem}" for problem in problems[:MOST_LISTED]]
        if len(problems) > MOST_LISTED:
            lines.append(f"  and {len(problems) - MOST_LISTED} more")
        raise InputError("\n".join([f"{source}: {len(problems)} problems", *lines]))
