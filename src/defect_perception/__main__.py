"""Where `defect-perception` and `python -m defect_perception` begin."""

import signal
import sys


def main() -> None:
    """Ctrl-C is met here, as the imports take long enough for one."""
    try:
        signal.signal(signal.SIGINT, _interrupt_once)
        from defect_perception.cli.main import run_command

        run_command()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def _interrupt_once(*_: object) -> None:
    """The first Ctrl-C lets a command save its work. A second ends the process at once."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    raise KeyboardInterrupt


if __name__ == "__main__":
    main()
