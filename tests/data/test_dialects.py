"""A table written in a random dialect reads back the same."""

import csv

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from tfstvae.data.read import read

IDS = ["007", "07", "7", "NA", "Süd; 1", 'The "Bell", east', "東京", "1.50", "a b", "Station"]


@settings(max_examples=150)
@given(st.data())
def test_random_dialects(tmp_path_factory, data):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    rng = np.random.default_rng(data.draw(st.integers(0, 999)))
    ids = list(rng.permutation(IDS)[: pick(2, 3, 10)])
    times = pd.date_range("2024-01-12 23:00", periods=pick(8, 40), freq=pick("15min", "h", "D"))
    values = rng.normal(500, 2000, (len(times), len(ids))).round(pick(1, 2))
    values[1:-1][rng.random(values[1:-1].shape) < 0.15] = np.nan
    decimal, group = pick((".", ""), (".", ","), (",", ""), (",", "."), (",", "\xa0"))
    blank, pad = pick("", "NA", "n/a", "-", "null", "#N/A"), pick("", " ")

    def number(value):
        text = f"{value:,}".translate(str.maketrans({",": group, ".": decimal}))
        return blank if np.isnan(value) else text + pad

    form = pick("%F %T", "%FT%R", "%d/%m/%Y %R", "%m/%d/%Y %I:%M %p", "%d.%m.%Y %R", "%F|%R", "%d %b %Y|%T")
    stamps = [stamp.split("|") for stamp in times.strftime(form)]
    case = pick(str.lower, str.upper, str.title)
    header = list(map(case, ["date", "time"] if "|" in form else [pick("time", "timestamp", "when")]))
    order = [0, *rng.permutation(range(1, len(times)))]
    if long := pick(False, True):
        header += map(case, [pick("site", "sensor_id", "cell name"), pick("value", "traffic (GB)")])
        rows = [[*stamps[t], site + pad, number(values[t, s])] for t in order for s, site in enumerate(ids)]
    else:
        header += ids
        rows = [[*stamps[t], *map(number, values[t])] for t in order]
    rows.insert(len(rows) // 2, pick([], [""] * len(header), rows[0]))
    total = ["Total", *[""] * (len(stamps[0]) - 1 + long), *["12"] * (1 if long else len(ids))]
    rows = [*pick([], [["Traffic report"], []], [["Exported", "2024-03-01"]]), header, *rows, pick([], total)]

    path = tmp_path_factory.getbasetemp() / "dialect.csv"
    with path.open("w", encoding=pick("utf-8", "utf-8-sig"), newline="") as file:
        dialect = {"delimiter": pick(*",;\t|"), "quoting": pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL)}
        csv.writer(file, lineterminator=pick("\n", "\r\n", "\r"), **dialect).writerows(rows)
    found = read(path)
    assert list(found.indexes["site"]) == ids
    assert found.indexes["time"].equals(times)
    np.testing.assert_array_equal(found, values[..., None])
