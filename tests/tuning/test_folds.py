import numpy as np
import pandas as pd
import pytest

import tfstvae as tv
from tfstvae.models.classical.base import Classical
from tfstvae.tuning.folds import Folds

pytestmark = pytest.mark.usefixtures("unoptimised_graphs")


def test_folds_are_adjacent_and_end_before_the_test_span(data):
    assert Folds.of(data, folds=3, validation="1D", test="2D").spans == [(120, 144), (144, 168), (168, 192)]


def test_ten_folds_leave_half_the_rows_to_fit_on(data):
    assert Folds.of(data, folds=10).spans == [(start, start + 12) for start in range(120, 240, 12)]


def test_a_search_fits_fresh_models_on_the_rows_before_each_span(data, small, inline, tmp_path, monkeypatch):
    fits, fit = [], Classical.fit

    def watched(model, rows, *, covariates=None, verbose=1):
        assert model.schema is None
        assert rows.equals(data[: len(rows)])
        fits.append(len(rows))
        return fit(model, rows)

    monkeypatch.setattr(Classical, "fit", watched)
    tv.search(data, tmp_path, **small | {"trials": 1, "test": 48})
    assert fits == [144, 168, 240, 192]  # Two folds, the final model and the one for the test span.


@pytest.mark.parametrize(
    ("name", "settings", "learned"),
    [
        ("var", {}, lambda model: list(model.arrays.values())),
        ("mlp", {"depth": 1, "units": 4}, lambda model: model.get_weights()),  # Scaling and layout too.
    ],
)
def test_validation_rows_change_a_folds_score_and_nothing_that_it_learns(data, name, settings, learned):
    fit, (start, stop) = {"epochs": 1, "steps_per_epoch": 2}, Folds.of(data, folds=2).spans[0]
    spoiled = data.copy()
    spoiled[start:] = 0.5 + 100 * data[start:]
    honest, other = (
        Folds.of(rows, folds=2, samples=10).backtest(tv.zoo.create(name, **settings), fit, start, stop)
        for rows in (data, spoiled)
    )
    assert other["crps"].item() > 10 * honest["crps"].item()
    np.testing.assert_equal(*(learned(*result.models.values()) for result in (honest, other)))


def test_a_site_that_opens_within_a_fold_is_left_out_of_its_score(data):
    data[:200, 0] = np.nan
    folds = Folds.of(data, folds=1, validation=48, horizon=6, stride=6)
    assert folds.backtest(tv.zoo.create("seasonal_naive"), {}, 192, 240)["count"].item() == 2 * 48


def test_the_digest_follows_values_stamps_and_labels(data):
    changed = data.copy()
    changed[7, 1] += 1
    later = data.assign_coords(time=data.time + pd.Timedelta("1h"))
    variants = [data, changed, later, data.assign_coords(site=list("abc"))]
    assert len({Folds.of(variant).digest() for variant in variants}) == 4
    assert Folds.of(data.transpose("site", ...).astype("float32")).digest() == Folds.of(data).digest()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"folds": 0}, "folds must be"),
        ({"folds": 10, "validation": 24}, "too few"),
        ({"validation": 5}, "shorter than the horizon"),
        ({"test": 240}, "nothing to fit on"),
        ({"score": "cover90"}, "Unknown score"),
    ],
)
def test_impossible_folds_are_refused(data, options, cause):
    with pytest.raises(ValueError, match=cause):
        Folds.of(data, **options)


def test_a_fold_without_observations_is_refused(data):
    data[192:216] = np.nan
    with pytest.raises(ValueError, match="nothing to score from 2024-01-09"):
        Folds.of(data, folds=2, validation=24)
