"""Keras's arguments, the two stages of a fit, and which rows each may read."""

import numpy as np
import pytest
from simulated import TINY, counts, grid, sites, untrained

import tfstvae as tv
from tfstvae.backend import keras
from tfstvae.layers.anchored_frames import LEAST_MARGIN
from tfstvae.layers.seasons import RECENT
from tfstvae.models.windows import Table, Windows

pytestmark = pytest.mark.usefixtures("unoptimised_graphs")


def test_keras_arguments_keep_their_meaning(tmp_path):
    data, steps = counts(), []
    model = tv.zoo.create(features=False, **TINY)
    callbacks = [
        keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: steps.append(batch)),
        keras.callbacks.ModelCheckpoint(tmp_path / "best.keras", save_best_only=True),
    ]
    options = {"steps_per_epoch": 4, "batch_size": 3, "verbose": 0}
    logs = model.fit(data[:200], epochs=3, validation_data=data[200:], callbacks=callbacks, **options).history
    assert steps == [0, 1, 2, 3] * 3
    assert len(logs["val_bound"]) == len(logs["val_loss"]) == 3
    assert tv.load(tmp_path / "best.keras").fitted_span[1] == data.indexes["time"][-1].isoformat()

    graph = model.train_function
    stop = keras.callbacks.EarlyStopping("loss", min_delta=1e9, patience=1)
    assert model.fit(data, epochs=9, initial_epoch=3, callbacks=[stop], **options).epoch == [3, 4]
    assert model.train_function is graph
    assert float(model.optimizer.learning_rate) == pytest.approx(1e-3)


def test_a_seed_makes_a_fit_repeatable_and_training_goes_on_after_a_load(tmp_path):
    def fit(model):
        return model.fit(counts(), epochs=3, steps_per_epoch=10, batch_size=4, verbose=0).history["bound"]

    first, second = (tv.zoo.create(features=False, seed=0, learning_rate=0.01, **TINY) for _ in range(2))
    course = fit(first)
    assert course == pytest.approx(fit(second), rel=1e-5)
    first.save(tmp_path / "model.keras")
    later = fit(tv.load(tmp_path / "model.keras"))
    assert later == pytest.approx(fit(second), rel=1e-4)
    assert later[-1] > course[0]


@pytest.mark.parametrize(("planned", "held_out"), [(40, [5, 3, 3.01, 4, 4, 4]), (10, [3, 4, 4])])
def test_an_open_ended_fit_stops_on_held_out_rows_and_then_learns_from_them(planned, held_out, monkeypatch):
    data, reached, scores, checks = counts(), [], iter(held_out), len(held_out)
    model = tv.zoo.create(features=False, **TINY)
    model.cooling_share = 0.7
    monkeypatch.setattr(model, "examine", lambda held_out: (next(scores), None), raising=False)
    cut = Windows.__getitem__
    monkeypatch.setattr(
        Windows, "__getitem__", lambda self, i: reached.append((self.epoch, self.stop)) or cut(self, i)
    )
    history = model.fit(data, max_steps=3 * planned, steps_per_epoch=3, batch_size=2, verbose=0)
    assert (history.params["epochs"], len(history.epoch)) == (planned, checks + 4)
    stops = dict(reached)
    assert all(stops[epoch] < 0.9 * len(data) for epoch in range(checks))
    assert all(stops[epoch] == len(data) for epoch in range(checks, checks + 4))


@pytest.mark.parametrize(("max_steps", "taken"), [(1, 1), (5, 4)])
def test_max_steps_is_never_passed(max_steps, taken):
    model = tv.zoo.create("mlp", units=2, depth=1)
    model.compile(run_eagerly=True)
    model.fit(counts(), max_steps=max_steps, steps_per_epoch=2, verbose=0)
    assert int(model.optimizer.iterations) == taken


@pytest.mark.parametrize(
    ("length", "message"), [({"epochs": 2, "max_steps": 9}, "not both"), ({"max_steps": 0}, "max_steps")]
)
def test_an_unclear_length_is_refused(length, message):
    with pytest.raises(ValueError, match=message):
        tv.zoo.create().fit(counts(), **length)


@pytest.mark.parametrize("averages", [True, False])
def test_an_open_ended_fit_can_end_on_the_mean_of_its_last_stage(averages, monkeypatch):
    model = tv.zoo.create(features=False, **TINY)
    model.averages_weights = averages
    monkeypatch.setattr(model, "default_plan", lambda: (2, 6), raising=False)
    model.compile(run_eagerly=True)
    begun, ended = [], []
    watch = keras.callbacks.LambdaCallback(
        on_train_batch_begin=lambda batch, logs: begun.append(model.trainable_weights[0].numpy()),
        on_train_batch_end=lambda batch, logs: ended.append(model.trainable_weights[0].numpy()),
    )
    model.fit(counts(), steps_per_epoch=1, callbacks=[watch], verbose=0)
    expected = np.average(begun[3:], 0, weights=[1, 2, 3]) if averages else ended[-1]
    np.testing.assert_allclose(model.trainable_weights[0], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("share", "width", "margin"), [(0.1, 1, 1), (0.02, 1.21, 1), (0.2, 1, 1.5), (0.8, 1, 2)]
)
def test_held_out_surprises_set_the_width_of_sites_and_the_margin_of_totals(share, width, margin):
    """Training rows share a tenth of their variance. A fifth has 2.25 times those odds, or 1.5 squared."""
    random = np.random.default_rng(0)
    shared, own = random.normal(size=(500, 12, 1)), random.normal(size=(500, 12, 200))
    own -= own.mean(-1, keepdims=True)

    def scored(share, width):
        surprise = width * (np.sqrt(share) * shared + np.sqrt(1 - share) * own)
        return {"surprise": surprise, "mask": np.ones_like(surprise)}

    observation = untrained(sites(random.normal(size=(2000, 200)))).observation
    observation.calibrate(scored(share, width), scored(0.1, 1))
    assert float(observation.widening) == pytest.approx(np.sqrt(width), abs=0.02)
    assert float(observation.margin) == pytest.approx(LEAST_MARGIN * margin, abs=0.04)


@pytest.mark.parametrize(
    ("rows", "series", "widening"), [(12_000, 5, 1), (2000, 5, 5**0.05), (100, 5, 1.15), (168, 300, 8**0.025)]
)
def test_a_small_or_short_table_gets_wider_intervals_than_its_held_out_rows_ask_for(rows, series, widening):
    surprise = np.random.default_rng(0).normal(size=(10_000 // series, 12, series))
    scored = {"surprise": surprise, "mask": np.ones_like(surprise)}
    observation = untrained(counts(rows, series)).observation
    observation.calibrate(scored, scored)
    assert float(observation.widening) == pytest.approx(widening, abs=0.01)


@pytest.mark.parametrize(("focus", "ratio"), [(0, 1), (2, 9)])
def test_focus_weighs_the_first_step_above_the_third(focus, ratio):
    data = counts()
    model = untrained(data, focus=focus)

    def cost(step):
        """The loss of one more unit of error, far above every quantile, where its slope is the same."""
        losses = []
        for value in (1e4, 2e4):
            batch = model.windows_for(data, None)[3]
            batch["values"][:, model.observation.seasons.steps.start + step] = value
            losses.append(np.mean(model.surprises(batch)["outlook"]))
        return losses[1] - losses[0]

    assert cost(0) / cost(2) == pytest.approx(ratio, rel=1e-3)


def numbered_windows(model, rows, stop, first_row=0):
    """Training windows in which each value is the number of its row."""
    values = np.arange(first_row, first_row + rows, dtype="float32")[:, None].repeat(5, 1)
    table = Table(values, np.zeros((rows, 1, 0)), first_row)
    return Windows(table, model.cutter(), 64, 0, stop=stop, steps=8)


@pytest.mark.parametrize(("length", "stop"), [(900, 700), (130, 115), (165, 160)])
def test_training_windows_read_neither_held_out_rows_nor_their_own_targets(length, stop):
    model = untrained(counts(length))
    windows = numbered_windows(model, length, stop)
    outlook = model.observation.outlook
    stretch = outlook.seasons.stretch
    for index in range(8):
        values = windows[index]["values"][..., 0]
        assert np.nanmax(values) < stop
        targets, lagged = values[:, outlook.seasons.steps], values[:, stretch:]
        rows = targets[:, :1] + np.arange(model.context)
        np.testing.assert_array_equal(targets, np.where(rows < stop, rows, np.nan))
        assert not (lagged[:, :, None] == targets[:, None]).any()


@pytest.mark.parametrize(("settings", "read"), [({}, 26), ({"weeks": 5}, 5), ({"weeks": 10**9}, 30)])
def test_a_window_reads_as_many_weeks_as_were_asked_for_and_fitted_on(settings, read):
    model = untrained(counts(30 * 168, 2), **settings)
    rows = model.cutter().rows(np.array([6000]), None)[0].reshape(-1, model.observation.seasons.stretch)
    days_back = (rows[0, 0] - rows[1:, 0]) / 24
    assert list(days_back) == [*range(1, 22), *range(28, 7 * read + 1, 7)]
    assert 0 <= rows.min() - (6000 - model.history_needed) < 24


@pytest.mark.parametrize(
    ("days", "first_row", "both_ways"), [(6, 0, True), (7, 0, False), (15, 0, False), (6, 24 * 30, False)]
)
def test_only_in_a_history_of_under_a_week_does_a_window_read_days_on_both_sides(days, first_row, both_ways):
    model = untrained(counts(24 * days))
    seasons = model.observation.seasons
    values = numbered_windows(model, 24 * days, 24 * days, first_row)[0]["values"][..., 0]
    latest = values.reshape(64, -1, seasons.stretch)[..., RECENT - 1]
    away = latest[:, 1:] - latest[:, :1]
    assert ((away < 0).any(1) & (away > 0).any(1)).any() == both_ways
    seen = ~np.isnan(away)
    assert seen.mean() > (0.6 if both_ways else 0.25)
    # Each lag keeps its hour and its weekday, counted back or, in a mirrored window, ahead.
    assert (((away + seasons.lags) % 168 == 0) | ((away - seasons.lags) % 168 == 0))[seen].all()


@pytest.mark.parametrize(
    ("days", "series", "least", "most"),
    [(14, 256, 0.3, 0.4), (14, 2, 0.08, 0.15), (12, 256, 0.1, 0.17), (200, 256, 0.01, 0.05)],
)
def test_the_last_day_is_drawn_often_only_from_a_short_history_of_many_series(days, series, least, most):
    data = counts(24 * days, series)
    model = untrained(data, context=12)
    windows = Windows(model.windows_for(data, None).table, model.cutter(), 600, 0, steps=1)
    batch, outlook = windows[0], model.observation.outlook
    origins = batch["rows"][:, outlook.seasons.steps.start]
    assert origins.max() <= len(data) - 4 == windows.origins[-1]
    latest = origins > windows.origins[-1] - 24
    assert least < latest.mean() < most
    if least > 0.2:  # None of them looks for its lags in days that are still to come.
        assert np.isfinite(batch["values"][latest, outlook.seasons.stretch :]).any((1, 2)).all()


@pytest.mark.parametrize(("series", "span"), [(520, 21 * 24), (130, 1000), (5, 0.7 * 8000)])
def test_half_of_the_windows_come_from_a_recent_span_that_holds_enough_values(series, span):
    chances = untrained(counts(8000, series)).observation.training_chances(np.arange(8000))
    rising = 1 - (7500**2 / 2 + 2400 * 7500) / (8000**2 / 2 + 2400 * 8000)
    recent = np.expm1(-500 / span) / np.expm1(-8000 / span)
    assert chances[-500:].sum() == pytest.approx((rising + recent) / 2, rel=1e-3)


def test_a_history_of_any_length_holds_out_whole_windows_or_nothing():
    data = counts(200)
    model, held = untrained(data, context=12), []
    for rows in range(24, 200):
        table = Table(data[:rows, :, 0].to_numpy(), np.zeros((rows, 1, 0)), 0)
        if held_out := model._hold_out(Windows(table, model.cutter(), 2, 0, steps=1)):
            assert len(held_out.origins) >= 8 and held_out.origins[-1] == rows - 12
            held.append(rows)
    assert held == list(range(held[0], 200))


@pytest.mark.parametrize("validation", [slice(200, None), slice(None), slice(210, None)])
def test_validation_scores_only_rows_after_training_and_reads_training_as_history(validation):
    data = counts()
    model = untrained(data[:200])
    training = model.windows_for(data[:200], None).table
    windows = model.windows_for(data[validation], None, after=training)
    assert windows.origins[0] + windows.table.first_row >= 200
    row = 199 - windows.table.first_row
    np.testing.assert_array_equal(windows.table.values[row], data[199, :, 0])
    np.testing.assert_array_equal(windows.table.values[-1], data[-1, :, 0])


@pytest.mark.parametrize(
    ("held_out", "kept", "in_decoder"),
    [([11, 12], 0.7, 0.3), ([9.7, 10.5], 0.85, 0.3), ([9.35], 1, 0.65), ([9.9, 8], 1, 1)],
)
def test_the_outlook_keeps_as_much_of_its_training_as_held_out_rows_bear_out(
    held_out, kept, in_decoder, monkeypatch
):
    model = untrained(grid(24 * 28), width=128, context=12, holidays="US")
    monkeypatch.setattr(model, "examine", lambda windows: (10, None), raising=False)
    (retreat,) = model.default_callbacks(model.windows_for(grid(), None))
    retreat.set_model(model)
    retreat.on_train_begin()
    outlook, cell = model.observation.outlook, model.recurrence.cells[0]
    weights = [outlook.head.bias, outlook.decoder[1].mix.kernel, outlook.crosstalk.of_city, cell.gates.bias]
    starts = [weight.numpy() for weight in weights]
    for weight in weights:
        weight.assign_add(np.ones(weight.shape, "float32"))
    for epoch, score in enumerate(held_out):
        retreat.on_epoch_end(epoch, {"held_out": score})
    retreat.on_train_end()
    # The head's last two columns, for the gap between variables and for holidays, have no pretrained start.
    in_head = np.r_[np.full(len(starts[0]) - 2, kept), 1, 1]
    for weight, start, share in zip(weights[:2], starts[:2], (in_head, in_decoder), strict=True):
        np.testing.assert_allclose(weight.numpy() - start, share, atol=1e-5)
    for weight, start in zip(weights[2:], starts[2:], strict=True):
        np.testing.assert_array_equal(weight.numpy(), start + 1)


@pytest.mark.parametrize(
    ("days", "pretrained", "learns"), [(27, True, False), (28, True, True), (9, False, True)]
)
def test_a_short_history_leaves_the_shipped_decoder_as_it_is(days, pretrained, learns, tmp_path):
    model = untrained(counts(24 * days), width=128, context=12, pretrained=pretrained)
    model.optimizer.build(model.trainable_weights)
    model.save(tmp_path / "model.keras")
    model = tv.load(tmp_path / "model.keras")
    paths = " ".join(weight.path for weight in model.trainable_weights)
    assert "encoder" in paths and ("decoder" in paths) == ("course" in paths) == learns


@pytest.mark.parametrize("settings", [{"pretrained": False}, {"features": False}])
def test_what_is_learned_from_nothing_is_kept_whole(settings):
    assert untrained(counts(), width=128, context=12, **settings).default_callbacks(None) == []
