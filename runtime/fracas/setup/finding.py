"""One line of a report from `doctor` or `check`."""

from dataclasses import dataclass
from typing import Literal

Verdict = Literal["ok", "warn", "FAIL", "n/a"]


@dataclass(frozen=True)
class Finding:
    link: str
    verdict: Verdict
    detail: str
    """What was found and, unless all is well, the fix."""
