"""What covariates gain and cost the default model in a short history: python benchmarks/covariates.py

The data is the four weeks before BikeNYC's test span, of which the last ten days are scored. The three
covariates are simulated, and so is their effect: showers take 30% off, and warmth adds 10% a deviation.
"""

import itertools
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from runs import Row, once, parser_for, summary
from scipy.signal import lfilter
from tasks import HORIZON, TASKS

import tfstvae as tv

ROWS = 28 * 24


def run(effect: bool, given: bool, seed: int, _: Path) -> Row:
    task, random = TASKS["bikenyc"].validation(), np.random.default_rng(seed)
    data = task.data[-ROWS:]
    warmth, other = lfilter([0.31], [1, -0.95], random.normal(size=(2, ROWS)))
    showers = (random.random(ROWS // 4) < 0.12).repeat(4) * 1.0
    known = pd.DataFrame({"warmth": warmth, "showers": showers, "other": other}, data.indexes["time"])
    if effect:
        data = np.rint(data * (0.7**showers * np.exp(0.1 * warmth))[:, None, None, None])
    table = tv.backtest(
        tv.zoo.create(seed=seed),
        data,
        test=task.test,
        horizon=HORIZON,
        stride=task.stride,
        where=task.scored,
        covariates=known if given else None,
        verbose=0,
    )
    return table.iloc[0][["crps", "cover90"]].to_dict()


if __name__ == "__main__":
    args = parser_for(__doc__, "out/covariates", seeds=[0]).parse_args()
    rows = [
        once(args.out, {"effect": effect, "given": given, "seed": seed}, partial(run, effect, given, seed))
        for seed, effect, given in itertools.product(args.seeds, (False, True), (True, False))
    ]
    print(summary(rows, ["effect", "given"], spread="crps"))
