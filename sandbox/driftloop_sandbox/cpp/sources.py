"""Writes the C++ that joins a program to its calls, and test scripts to a stand-in for it.

Each test is a function in a file of its own name, so that an error can be traced to it.
"""

import re
from collections.abc import Iterable, Mapping, Sequence

from driftloop_sandbox import wire
from driftloop_sandbox.cases import Call, Script
from driftloop_sandbox.cpp.signatures import Signature

PROGRAM_FILE, ENTRY_FILE = "program.cpp", "entry.cpp"
CANDIDATE_TYPE = "driftloop_tests::Candidate"

# Those that start with an underscore are settings of the library, which its headers must agree on.
_MACRO = re.compile(r"(?m)^[ \t]*#[ \t]*define[ \t]+([A-Za-z]\w*)")
_LAST_RETURN = re.compile(
    r"""return\b([^;{}"'\n]*);(?:\s|//.*$|/\*(?:(?!\*/)[\s\S])*\*/)*+\Z""", re.M
)
# A script's randomness is the same for every program.
_JUDGE = """#define DRIFTLOOP_JUDGE
#define srand(...) srand(1)
#define random_device mt19937
using namespace std;
"""


def is_name(text: str) -> bool:
    return bool(re.fullmatch(r"(?!\d)\w+(::\w+)*", text))


def forms_of_call(call: Call) -> list[str]:
    """Returns the ways to read a call as a function `run`, the likeliest first."""
    source = call.expression.strip().removesuffix(";") or f"candidate({call.input}\n)"
    splits = [("", source)]
    if call.expression and "\n" in source:
        splits.append(source.rpartition("\n")[::2])
    bodies = [f"{{ {first}\n({last}\n), driftloop::Keep(); }}" for first, last in splits]
    forms = [f"void run() {{ {call.setup}\n{body} }}" for body in bodies]
    if call.setup:  # it may define functions
        forms += [f"{call.setup}\nvoid run() {body}" for body in bodies]
    return forms


def forms_of_script(script: Script) -> list[str]:
    """Returns the ways to read a script as a function `run`, the likeliest first."""
    body = script.source
    at = body.rfind("return")
    if at >= 0 and not body[at - 1 : at].isidentifier() and (last := _LAST_RETURN.match(body, at)):
        body = f"{body[:at]}return driftloop::reach_end({last[1]});"
    ends = ("int", "0"), ("void", "")
    return [
        f"{returned} body() {{ {body}\n; return driftloop::reach_end({code}); }}\n"
        "void run() { body(); }"
        for returned, code in ends[: 1 + bool(re.search(r"\breturn\s*;", script.source))]
    ]


def program_alone(code: str) -> str:
    return f'#line 1 "{PROGRAM_FILE}"\n{code}\n\n'


def with_late_headers(code: str, hidden: Iterable[str]) -> str:
    """Puts our headers after the program, out of its macros' reach.

    What they declare under a `hidden` name gets another, since the program has taken that one.
    """
    renames = {name: f"#define {name} driftloop_library_{name}\n" for name in hidden}
    names = dict.fromkeys([*_MACRO.findall(code), *renames])
    before = "".join(f'#pragma push_macro("{name}")\n#undef {name}\n' for name in names)
    after = "".join(f'#pragma pop_macro("{name}")\n' for name in names)
    return f"{code}\n\n{before}{''.join(renames.values())}#include <driftloop_late.h>\n{after}"


def file_source(source: str) -> str:
    """Makes the one test of a file, which calls its `main`."""
    return f"""{program_alone(source)}
#line 1 "{ENTRY_FILE}"
extern "C" const char *driftloop_run(long, const char *) {{
  char name[] = "program", *arguments[] = {{name, 0}};
  int code = ((int (*)(int, char **))&main)(1, arguments);
  if (code) return "\\{wire.RAISED:03o}main did not return 0";
  return "\\{wire.RETURNED:03o}null";
}}
"""


def program_source(code: str, name: str, tests: Mapping[int, str], *, for_judge: bool) -> str:
    """Numbers the tests from 0. With `for_judge`, two more describe and serve the function."""
    last = "driftloop::describe<Candidate>, driftloop::serve<Candidate>" if for_judge else "nullptr"
    return f"""{program_alone(code)}
#line 1 "{ENTRY_FILE}"
#undef candidate
namespace driftloop_entry {{ using ::{name}; }}
struct DriftloopEntry {{
  template <class Finder_> static auto parameters(driftloop::Index, ...) -> void;
  template <class Finder_> static auto parameters(decltype(0)) -> decltype(Finder_::of(::{name}));
  template <class... All_>
  static auto call(All_ &&...all_) -> decltype(::{name}((All_ &&)all_...)) {{
    return ::{name}((All_ &&)all_...);
  }}
}};
namespace driftloop_tests {{
using namespace std;
struct Candidate : driftloop::Overloads<DriftloopEntry>::type {{}};
constexpr Candidate candidate{{}};
{_tests(tests, last, "run_in_program(tests_[test_], request_)")}"""


def judge_source(
    signatures: Sequence[Signature], setup: str, alias: str, tests: Mapping[int, str]
) -> str:
    """The setup's helpers see the function as overloads, and the scripts see it as an object."""
    names = dict.fromkeys(name for name in ("candidate", alias) if name.isidentifier())
    needs_boost = any("boost::" in str(signature) for signature in signatures)
    return "\n".join(
        [
            f'#line 1 "{ENTRY_FILE}"',
            "#include <boost/any.hpp>" if needs_boost else "",
            "namespace driftloop_tests { struct Candidate {",
            *map(_forwarding, signatures),
            "}; }",
            *(_overload(name, signature) for name in names for signature in signatures),
            f'{_JUDGE}#line 1 "setup.cpp"\n{setup}\n\n#include <assert.h>',
            "namespace driftloop_tests {",
            *(f"constexpr Candidate {name}{{}};" for name in names),
            _tests(tests, "nullptr", "run_in_judge(tests_[test_])"),
        ]
    )


def _tests(tests: Mapping[int, str], last: str, run: str) -> str:
    functions = (
        f'namespace test_{number} {{\n#line 1 "test {number}"\n{form}\n}}\n'
        for number, form in tests.items()
    )
    table = "".join(f"test_{number}::run, " for number in tests)
    return f"""{"".join(functions)}#line 1 "{ENTRY_FILE}"
driftloop::Test tests_[] = {{{table}{last}}};
extern "C" driftloop::Text driftloop_run(driftloop::Index test_, driftloop::Text request_) {{
  return driftloop::{run};
}}
}}
"""


def _forwarding(signature: Signature) -> str:
    parameters = list(enumerate(signature.parameters))
    writes = (f"driftloop::write(a{at});" for at, _ in parameters)
    changes = (
        f"const_cast<{kind} &>(a{at}) = driftloop::read<{kind}>(answer[1][{at}]);"
        for at, (kind, is_changeable) in parameters
        if is_changeable
    )
    return f"""{signature.returned} operator()({_parameters(signature)}) const {{
  driftloop::begin_call({signature.number}); {" ".join(writes)}
  const driftloop::Node &answer = driftloop::finish_call(); {" ".join(changes)}
  return driftloop::read<{signature.returned}>(answer[0]);
}}"""


def _overload(name: str, signature: Signature) -> str:
    """Writes a template, which gives way to a function of the same name in the setup."""
    arguments = ", ".join(f"a{at}" for at in range(len(signature.parameters)))
    head = f"template <class = void> {signature.returned} {name}({_parameters(signature)})"
    return f"{head} {{ return {CANDIDATE_TYPE}()({arguments}); }}"


def _parameters(signature: Signature) -> str:
    return ", ".join(f"{kind} const &a{at}" for at, (kind, _) in enumerate(signature.parameters))
