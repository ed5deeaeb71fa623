"""Run Graphviz, as a script in a process of its own, so that a crash or a hang costs one layout.

It reads a JSON list of graphs in DOT, and prints a line of JSON for each: its layout in
Graphviz's `plain` format.
"""

import json
import sys


def main() -> None:
    import pygraphviz

    for source in json.load(sys.stdin):
        plain = pygraphviz.AGraph(string=source).draw(format="plain", prog="dot")
        sys.stdout.write(json.dumps(plain.decode()) + "\n")
        sys.stdout.flush()


if __name__ == "__main__":
    main()
