"""The `ruleoff` command."""

import os
import signal
import sys

from ruleoff import _engine
from ruleoff._words import PROGRAM


def main() -> None:
    # Python would act on Ctrl-C only once the command had ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    os._exit(_engine.main(PROGRAM, sys.argv[1:]))


if __name__ == "__main__":
    main()
