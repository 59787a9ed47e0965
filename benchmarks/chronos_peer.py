"""The seconds of one warm Chronos-2 forecast of a (time, series) `.npy` file. `speed.py` calls this."""

import json
import statistics
import sys
import timeit

import numpy as np
from chronos import Chronos2Pipeline

if __name__ == "__main__":
    history, horizon = np.load(sys.argv[1]).T.astype("float32"), int(sys.argv[2])
    model = Chronos2Pipeline.from_pretrained("amazon/chronos-2")
    times = timeit.repeat(lambda: model.predict([history], prediction_length=horizon), number=1, repeat=6)
    print(json.dumps({"seconds": statistics.median(times[1:])}))
