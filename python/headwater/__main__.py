"""The `headwater` command."""

import signal
import sys

from . import _native


def main() -> int:
    # The command handles Ctrl-C itself, and Python's handler would raise it again afterwards.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.main(["headwater", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
