"""`python -m workers.lab`: the lab on its own, for benchmarks and for other clients."""

import argparse
import signal
from contextlib import ExitStack

from workers.lab import Lab, Rules


def main() -> None:
    parser = argparse.ArgumentParser("python -m workers.lab", description="A simulated provider.")
    parser.add_argument("--port", type=int, default=0, help="on loopback; default: a free one")
    parser.add_argument("--key", default="", help="refuse requests without this key")
    parser.add_argument("--context-window", type=int, help="refuse longer requests, in tokens")
    options = parser.parse_args()

    stops = {signal.SIGINT, signal.SIGTERM}
    signal.pthread_sigmask(signal.SIG_BLOCK, stops)
    rules = Rules(key=options.key, context_window=options.context_window)
    with ExitStack() as stack:
        try:
            lab = stack.enter_context(Lab(options.port, rules=rules, record=False))
        except (OSError, OverflowError) as error:
            parser.exit(1, f"The lab cannot listen on port {options.port}: {error}\n")
        print(f"Simulated provider at {lab.url}", flush=True)
        signal.sigwait(stops)


if __name__ == "__main__":
    main()
