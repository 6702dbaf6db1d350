"""The kinds of login. Each can do all that the ones before it can."""

from enum import Enum


class Role(str, Enum):
    VIEWER = "viewer"
    GUARD = "guard"
    ADMIN = "admin"

    def covers(self, other: "Role") -> bool:
        return list(Role).index(self) >= list(Role).index(other)
