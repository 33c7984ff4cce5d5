import pytest

from driftloop_sandbox import Call, Status

# A module, something it computes, and the answer.
USES = [
    ("array", "array.array('i', [1, 2]).tolist()", [1, 2]),
    ("ast", "ast.literal_eval('[1]')", [1]),
    ("asyncio", "asyncio.run(asyncio.wait_for(asyncio.sleep(0.001, 5), 600))", 5),
    ("base64", "base64.b64encode(b'a')", b"YQ=="),
    ("bisect", "bisect.bisect([1, 3], 2)", 1),
    ("calendar", "calendar.isleap(2024)", True),
    ("cmath", "cmath.sqrt(-1)", 1j),
    ("collections", "collections.namedtuple('P', 'x')(1)", (1,)),
    ("csv", "list(csv.reader(['a,b']))", [["a", "b"]]),
    ("dataclasses", "dataclasses.make_dataclass('D', ['x'])(1).x", 1),
    ("datetime", "datetime.datetime.strptime('2020 May', '%Y %B').month", 5),
    ("decimal", "str(decimal.Decimal('0.1') * 3)", "0.3"),
    ("difflib", "difflib.get_close_matches('appel', ['apple'])", ["apple"]),
    ("encodings", "'é'.encode('cp1252')", b"\xe9"),
    ("enum", "enum.Enum('E', 'a b').b.value", 2),
    ("fractions", "str(fractions.Fraction(2, 4))", "1/2"),
    ("functools", "functools.cache(abs)(-1)", 1),
    ("getpass", "getpass.getuser()", "nobody"),
    ("graphlib", "[*graphlib.TopologicalSorter({1: [2]}).static_order()]", [2, 1]),
    ("hashlib", "hashlib.md5(b'').hexdigest()[:8]", "d41d8cd9"),
    ("heapq", "heapq.nsmallest(1, [2, 1])", [1]),
    ("io", "io.StringIO('a').read()", "a"),
    ("ipaddress", "int(ipaddress.ip_address('0.0.1.0'))", 256),
    ("json", "json.loads('[null]')", [None]),
    ("logging", "logging.warning('a')", None),
    ("os", "os.path.join('a', 'b')", "a/b"),
    ("pathlib", "pathlib.Path('a.b').suffix", ".b"),
    ("pickle", "pickle.loads(pickle.dumps(1))", 1),
    ("queue", "(q := queue.PriorityQueue(), q.put(1), q.get())[2]", 1),
    ("random", "random.Random(0).randrange(1) + int(random.random())", 0),
    ("re", "re.sub('a+', 'b', 'caat')", "cbt"),
    ("secrets", "len(secrets.token_bytes(4))", 4),
    ("statistics", "statistics.median([1, 9, 2])", 2),
    ("struct", "struct.pack('>H', 1)", b"\0\1"),
    ("sys", "min(sys.maxsize, 10**12)", 10**12),
    ("textwrap", "textwrap.wrap('a b', 1)", ["a", "b"]),
    ("time", "time.sleep(0.001) or time.gmtime(0).tm_year", 1970),
    ("traceback", "len(traceback.format_stack()) > 0", True),
    ("unicodedata", "unicodedata.name('a')", "LATIN SMALL LETTER A"),
    ("urllib.parse", "urllib.parse.quote(' ')", "%20"),
    ("uuid", "uuid.uuid4().version", 4),
    ("zoneinfo", "str(zoneinfo.ZoneInfo('Europe/Paris'))", "Europe/Paris"),
    ("zoneinfo", "'Asia/Tokyo' in zoneinfo.available_timezones()", True),
    ("numpy.testing", "numpy.testing.assert_allclose([1.0], [1.0])", None),
    ("xml.dom.minidom", "xml.dom.minidom.parseString('<a/>').firstChild.tagName", "a"),
    ("zlib", "zlib.decompress(zlib.compress(b'a'))", b"a"),
    ("numpy", "numpy.linalg.inv(numpy.eye(2) * 2)", [[0.5, 0], [0, 0.5]]),
    ("numpy", "(numpy.ones((300, 300)) @ numpy.ones((300, 300))).max()", 300),
    ("numpy", "numpy.random.default_rng().integers(1) + numpy.fft.fft([1])[0]", 1),
]


@pytest.mark.parametrize(("module", "expression", "answer"), USES, ids=[use[0] for use in USES])
def test_a_module_computes(sandbox, module, expression, answer):
    code = f"import {module}\ndef f(): return {expression}"
    [result] = sandbox.run(code, "f", [Call("", repr(answer))])
    is_lacking = sandbox.isolation.kind == "wasm" and module.startswith(("numpy", "zoneinfo"))
    assert result.status is (Status.UNAVAILABLE if is_lacking else Status.PASSED), result.detail


def test_printing_is_kept_for_each_test(sandbox):
    code = "import sys\nprint('loading')\ndef f(x): print(x); print('!', file=sys.stderr)"
    first, second = sandbox.run(code, "f", [Call("'é'", "None"), Call("'b' * 10**5", "None")])
    assert first.status is second.status is Status.PASSED
    assert sorted(first.printed.split()) == ["!", "loading", "é"]
    assert second.printed == "b" * 2000


@pytest.mark.parametrize(
    ("preamble", "depth"),
    [
        ("", 950),
        ("import sys; sys.setrecursionlimit(10**6)", 200_000),
        ("import sys, functools; sys.setrecursionlimit(10**6)\n@functools.cache", 400),
    ],
)
def test_deep_recursion(sandbox, preamble, depth):
    code = f"{preamble}\ndef f(n): return n and 1 + f(n - 1)"
    [result] = sandbox.run(code, "f", [Call(str(depth), str(depth))])
    assert result.status is Status.PASSED, result.detail


@pytest.mark.parametrize(
    "code",
    [
        "def f(): return f()",
        "import functools\n@functools.cache\ndef f(): return f()",
        "def f(_=0): return sum(map(f, [1]))",
    ],
)
def test_endless_recursion_is_an_exception(sandbox, code):
    [result] = sandbox.run(code, "f", [Call("")])
    assert result.status is Status.EXCEPTION
    assert result.detail.startswith("RecursionError")


def test_set_order_repeats_between_runs_and_random_numbers_do_not(sandbox):
    code = "import random\ndef f(): return list(set('abcdefghij')), random.random()"
    first, second = (sandbox.run(code, "f", [Call("")])[0].value.data for _ in range(2))
    assert first[0] == second[0]
    assert first[1] != second[1]


def test_a_main_block_does_not_run(sandbox):
    code = "def f(): return 1\nif __name__ == '__main__': input()"
    assert sandbox.run(code, "f", [Call("", "1")])[0].status is Status.PASSED
