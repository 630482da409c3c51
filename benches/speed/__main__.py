"""Time orthoscore beside its peers, and print the tables of docs/speed.md.

usage: python benches/speed PEERS_SCRIPT [TABLE ...] [--only TEXT] [--binary PATH] [--data DIR]

It needs a release build of the command and of the Python package, and the peers. The two sides take
turns, a table holds the least wall time of each, and the run stops unless their answers agree.
"""

import argparse
import tempfile
from importlib import import_module
from pathlib import Path

# A child's peak memory starts at its parent's, so the first of these runs before any peer is imported.
TABLES = ["stated", "others", "package", "formats"]


def main() -> None:
    root = Path(__file__).resolve().parents[2]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", type=Path)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(TABLES))
    parser.add_argument("--only", default="", help="the lines whose titles hold this text")
    parser.add_argument("--binary", type=Path, default=root / "target/release/orthoscore")
    parser.add_argument("--data", type=Path, default=Path(tempfile.gettempdir()) / "peer-data")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    options.data.mkdir(parents=True, exist_ok=True)
    for name in options.tables or TABLES:
        import_module(name).table(options)


main()
