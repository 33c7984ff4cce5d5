from pathlib import Path

ROOT = Path(__file__).parents[2]
CASES, STORED = ROOT / "tests/cases", ROOT / "tests/stored"
