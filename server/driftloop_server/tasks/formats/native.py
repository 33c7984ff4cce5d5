"""Reads driftloop's own task format."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from driftloop_server.core.records import Fields
from driftloop_server.core.task import DEFAULT_TOLERANCE, Location, Task, Test, TestStrength


def _as_source(value: Any) -> Any:
    if isinstance(value, bool | int | float):
        return repr(value)
    if isinstance(value, list | dict):
        # [1, 2] could be one argument or two, and a list or a tuple.
        raise ValueError('write it as source in a string, such as "[3, 1], 2"')
    return value


_Source = Annotated[str, BeforeValidator(_as_source)]

# Other formats use these, and each would change what a test means.
_NOT_OURS = frozenset(
    {"args", "kwargs", "raises", "exception", "tolerance", "atol", "rtol", "setup"}
)


class TestFields(Fields):
    input: _Source = ""
    output: _Source | None = None
    facet: str | None = None
    exact: bool = False
    script: str = ""
    expression: str = ""

    @model_validator(mode="before")
    @classmethod
    def _named_as_we_name_them(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and not fields.keys() & {"input", "script", "expression"}:
            raise ValueError("`input` is missing")
        # Ignoring these would quietly take the answer from the reference instead.
        if isinstance(fields, dict) and fields.get("output") is None:
            for name in fields.keys() & {"expected", "expected_output", "outputs", "Output"}:
                raise ValueError(f"the expected value is named `output`, not `{name}`")
        if isinstance(fields, dict):
            for name in _NOT_OURS.intersection(key for key in fields if fields[key] is not None):
                raise ValueError(f"`{name}` would be ignored. A test has no such field")
        return fields

    def test(self) -> Test:
        return Test(
            self.input, self.output, self.facet or "", self.exact, self.script, self.expression
        )


class LocationFields(Fields):
    file: str
    line: Annotated[int, Field(ge=0, lt=2**31)] = 0


class StrengthFields(Fields):
    branch_coverage: Annotated[float, Field(ge=0, le=1)] = 0
    mutation_score: Annotated[float, Field(ge=0, le=1)] = 0
    mutants: Annotated[int, Field(ge=0, lt=2**31)] = 0
    weak: bool = False


class NativeTask(Fields):
    id: str
    text: str
    code: str
    entry_point: str
    tests: list[TestFields]
    context: str = ""
    tolerance: float = DEFAULT_TOLERANCE
    script_setup: str = ""
    input_setup: str = ""
    features: tuple[str, ...] = ()
    defined_at: LocationFields | None = None
    test_strength: StrengthFields | None = None
    scaffold: str = ""
    marks: tuple[str, ...] = ()

    def task(self) -> Task:
        fields = self.model_dump(exclude={"tests"})
        for name, kind in (("defined_at", Location), ("test_strength", TestStrength)):
            fields[name] = fields[name] and kind(**fields[name])
        return Task(**fields, tests=tuple(test.test() for test in self.tests))
