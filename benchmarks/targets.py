"""Hold a benchmark's figures to their targets."""

import sys


class Targets:
    def __init__(self) -> None:
        self.missed: list[str] = []

    def hold(self, what: str, found: float, *, least: float = 0, most: float | None = None) -> None:
        """Print a figure beside its target."""
        is_met = found >= least and (most is None or found <= most)
        target = f"at least {least}" if most is None else f"at most {most}"
        print(f"  {what}: {found:,.2f} ({target}: {'met' if is_met else 'MISSED'})", flush=True)
        self.missed += [] if is_met else [what]

    def exit(self) -> None:
        """Exit, with a failure if any target was missed."""
        sys.exit(f"missed: {'; '.join(self.missed)}" if self.missed else 0)
