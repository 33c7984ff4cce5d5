"""Finds the functions that differ from those in a git revision."""

import ast
import subprocess
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from driftloop_server.core.errors import BadFileError, BadRequestError
from driftloop_server.languages.python.scopes import in_scope
from driftloop_server.languages.python.syntax import Function
from driftloop_server.own_code.functions import PublicFunction
from driftloop_server.own_code.marks import name_delegate
from driftloop_server.own_code.sources import Project, SourceFile


def keep_changed(
    project: Project, functions: Sequence[PublicFunction], revision: str
) -> list[PublicFunction]:
    """Keeps each that is new, or differs in more than comments, layout and place.

    One that only hands its arguments to a helper in its file has changed if that helper has.
    """
    files_by_root = defaultdict[Path, list[SourceFile]](list)
    for file in project.wanted:
        files_by_root[file.root].append(file)
    changed_lines: dict[str, set[int]] = {}
    for files in files_by_root.values():
        repository = _Repository(files[0].path.parent, revision)
        for file in files:
            if repository.has_changed(file):
                changed_lines[file.name] = _find_changed_lines(file, repository.read_earlier(file))
    return [f for f in functions if f.defined_at.line in changed_lines.get(f.module, ())]


class _Repository:
    def __init__(self, folder: Path, revision: str) -> None:
        self._top = folder
        self._top = Path(self._ask("rev-parse", "--show-toplevel").decode().rstrip("\n")).resolve()
        try:
            commit = self._ask(
                "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}"
            )
        except BadFileError:
            raise BadFileError(
                f"--since: git knows no commit {revision[:80]!r}. A shallow clone must fetch it"
            ) from None
        self._commit = commit.decode().strip()
        self._earlier = set(self._list("ls-tree", "-r", "--name-only", self._commit))
        self._changed = set(self._list("diff", "--name-only", "--no-renames", self._commit))
        moves = self._list("diff", "--name-status", "-M", "--diff-filter=R", self._commit)
        self._moved_from = dict(zip(moves[2::3], moves[1::3], strict=True))

    def has_changed(self, file: SourceFile) -> bool:
        return self._name(file) in self._changed or self._name(file) not in self._earlier

    def read_earlier(self, file: SourceFile) -> SourceFile:
        """Returns the file as it was, which is empty if it is new."""
        name = self._moved_from.get(self._name(file), self._name(file))
        if name not in self._earlier:
            return replace(file, content="")
        return replace(file, content=self._ask("cat-file", "blob", f"{self._commit}:{name}"))

    def _name(self, file: SourceFile) -> str:
        path = file.path.resolve()
        return path.relative_to(self._top).as_posix() if path.is_relative_to(self._top) else ""

    def _list(self, command: str, *arguments: str) -> list[str]:
        return (
            self._ask(command, "-z", *arguments).decode(errors="surrogateescape").split("\0")[:-1]
        )

    def _ask(self, *arguments: str) -> bytes:
        try:
            done = subprocess.run(["git", *arguments], cwd=self._top, capture_output=True)
        except OSError as error:
            raise BadFileError(f"--since: cannot run git: {error.strerror}") from None
        if done.returncode:
            reason = done.stderr.decode(errors="replace").strip().partition("\n")[0]
            raise BadFileError(f"--since: git cannot read {self._top.name}: {reason}")
        return done.stdout


def _find_changed_lines(file: SourceFile, earlier: SourceFile) -> set[int]:
    """Returns the first line of each function that has changed."""
    try:
        now = list(_walk_functions(file.tree().body))
    except BadRequestError:
        return set()  # it has no functions, and is reported as unreadable
    try:
        before = {(path, ast.dump(each)) for path, each in _walk_functions(earlier.tree().body)}
    except BadRequestError:
        before = set()
    delegators = defaultdict[str, list[tuple[str, Function]]](list)
    for path, each in now:
        delegators[name_delegate(each)].append((path, each))
    changed = [(path, each) for path, each in now if (path, ast.dump(each)) not in before]
    for path, _ in changed:
        changed += delegators.pop(path, [])
    return {each.lineno for _, each in changed}


def _walk_functions(body: list[ast.stmt], prefix: str = "") -> Iterator[tuple[str, Function]]:
    for node in in_scope(body):
        if isinstance(node, Function):
            yield prefix + node.name, node
        elif isinstance(node, ast.ClassDef):
            yield from _walk_functions(node.body, f"{prefix}{node.name}.")
