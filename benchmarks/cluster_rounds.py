"""How many rounds of builds the real search needs with several workers and no evidence, from two releases."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from builds_needed import History, history_parser, report


def main() -> None:
    parser = history_parser(__doc__)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 3, 7, 15])
    options = parser.parse_args()
    random = np.random.default_rng(0)
    with TemporaryDirectory() as cache:
        history = History.of_options(options, Path(cache))
        weights, culprits = history.weights(), random.permutation(history.culprits)[: options.searches]
        for workers in options.workers:
            trials = [history.trial(weights, culprit, random, workers) for culprit in culprits]
            report(f"rounds with {workers} workers", [trial.rounds for trial in trials])


if __name__ == "__main__":
    main()
