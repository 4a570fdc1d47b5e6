import argparse
import tempfile
from pathlib import Path

from benches import admins, doctor, growth, history, peer, plan, restore, scale, soak, stacks, watch, write

PARTS = {
    part.__name__.split(".")[1]: part.run
    for part in (peer, write, admins, history, growth, plan, stacks, restore, scale, doctor, watch, soak)
}

parser = argparse.ArgumentParser(prog="scripts/bench")
parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
parts = parser.parse_args().parts or list(PARTS)
if unknown := set(parts) - set(PARTS):
    parser.error(f"no such part: {', '.join(unknown)}")
for part in parts:
    print(f"\n## {part}\n", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        PARTS[part](Path(folder))
