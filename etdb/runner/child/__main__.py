"""python -m etdb.runner.child TIMEOUT FOLDER"""

import os
import signal
import sys
from pathlib import Path

from etdb.runner.child import main

_GRACE_SECONDS = 10

if __name__ == "__main__":
    if hasattr(signal, "alarm"):  # The parent may be killed, and then cannot time this out.
        signal.alarm(int(min(float(sys.argv[1]) + _GRACE_SECONDS, 2**31 - 1)))
    main(Path(sys.argv[2]).resolve(), measures_peak=True)
    sys.stderr.flush()
    os._exit(0)  # Tearing torch down is slow, and all the files are closed.
