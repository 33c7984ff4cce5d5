"""Loads the built-in tasks, which come in three tiers."""

import tomllib
from importlib import resources

from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.task import Task
from driftloop_server.tasks.reader import validated

TIERS = ("easy", "medium", "hard")


def suite_tasks(name: str) -> list[Task]:
    if name not in (*TIERS, "all"):
        raise BadRequestError(f"there is no suite {name[:80]!r}. Choose {', '.join(TIERS)} or all")
    folder = resources.files(__package__) / "tiers"
    return validated(
        (f"the {tier} tier", {"id": f"{tier}/{function}", "entry_point": function, **fields})
        for tier in TIERS
        if name in (tier, "all")
        for function, fields in tomllib.loads((folder / f"{tier}.toml").read_text("utf-8")).items()
    )
