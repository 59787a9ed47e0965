import json
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from tfstvae import orderbook
from tfstvae.orderbook.book import as_book

TRAIN, TEST = orderbook.split(orderbook.simulate_book(events=12_000, levels=2, seed=0))


def true_probabilities(book):
    ask, bid = (book.sel(level=1, variable=side).to_numpy() for side in ("ask_size", "bid_size"))
    imbalance = (bid - ask) / (bid + ask)
    return softmax(np.stack([-3 * imbalance, np.log(30) + 0 * imbalance, 3 * imbalance], 1), 1)


@pytest.fixture(scope="module")
def deep():
    return orderbook.DeepClassifier(units=16, depth=2, lags=2, selection=0.1, epochs=12).fit(TRAIN)


@pytest.fixture(scope="module")
def linear():
    return orderbook.ElasticNetClassifier(lags=2).fit(TRAIN)


@pytest.mark.parametrize("kind", ["deep", "linear"])
def test_probabilities_are_those_of_the_unbalanced_events(kind, request):
    found, truth = request.getfixturevalue(kind).probabilities(TEST).to_numpy(), true_probabilities(TEST)
    np.testing.assert_allclose(found.mean(0), truth.mean(0), atol=0.02)
    assert np.abs(found - truth).mean() < 0.02


def test_selection_keeps_the_imbalance_and_drops_the_idle_level(deep):
    ask, bid, imbalance = deep.selected[:6].reshape(3, 2)
    assert imbalance[0]
    assert not any([ask[1], bid[1], imbalance[1]])


def test_a_seed_fixes_the_fit():
    one, other = (orderbook.DeepClassifier(units=4, epochs=1).fit(TEST) for _ in range(2))
    assert one.probabilities(TEST).equals(other.probabilities(TEST))


@given(st.integers(1, 200))
def test_probabilities_read_no_later_event(deep, count):
    np.testing.assert_allclose(
        deep.probabilities(TEST[:count]), deep.probabilities(TEST[:300])[:count], atol=1e-5
    )


def test_the_split_is_by_time_with_a_gap_and_moves_stay_inside_their_part():
    assert (TRAIN["event"][-1], TEST["event"][0], TEST["event"][-1]) == (8899, 9000, 11_999)
    assert orderbook.moves(TRAIN, 5).isna().tolist()[-6:] == [False] + [True] * 5


def test_an_equal_mid_price_is_flat_and_an_empty_side_has_no_move():
    quotes = [(0.2, 0.1), (0.25, 0.05), (0.3, 0.1), (np.nan, 0.1), (0.3, 0.1)]
    book = as_book(np.array([[[ask, 1, bid, 1]] for ask, bid in quotes]))
    assert orderbook.moves(book).cat.codes.tolist() == [1, 2, -1, -1, -1]


def test_scores_against_counts_by_hand(linear):
    labels = orderbook.moves(TEST).dropna()
    chances = linear.probabilities(TEST).loc[labels.index]
    called, up = (chances / linear.shares).idxmax(axis=1) == "up", labels == "up"
    scores = orderbook.by_class(linear, TEST).loc["up"]
    assert scores["f1_balanced"] == pytest.approx(2 * (called & up).sum() / (called.sum() + up.sum()))
    pairs = np.subtract.outer(chances["up"][up].to_numpy(), chances["up"][~up].to_numpy())
    assert scores["auc"] == pytest.approx(np.mean(np.sign(pairs) + 1) / 2)
    assert scores["log_loss"] == pytest.approx(-np.log(chances["up"][up]).mean())
    curve = orderbook.roc_curves(linear, TEST).query("move == 'up'")
    assert np.trapezoid(curve["true_positive_rate"], curve["false_positive_rate"]) == pytest.approx(
        scores["auc"]
    )


def test_the_depth_table():
    table = orderbook.depth_table(TRAIN, TEST, depths=[1], units=16, lags=1, epochs=8)
    majority, flat = table.loc["majority class", 0], (orderbook.moves(TEST).dropna() == "flat").mean()
    assert majority["f1"] == majority["f1_balanced"] == pytest.approx(2 * flat / (1 + flat) / 3)
    assert majority["auc"] == 0.5
    assert (table["log_loss"].drop("majority class", level=0) < majority["log_loss"] - 0.05).tolist() == [
        True
    ] * 3
    assert table.loc[("selection + network", 1), "inputs"] < table.loc[("network", 1), "inputs"] == 7


def test_learning_curves_and_plots(linear, tmp_path):
    curves = orderbook.learning_curves(linear, TRAIN, TEST, shares=(0.1, 1))
    assert curves["events"].groupby(level=[0, 1], sort=False).sum().tolist() == [889, 2999, 8899, 2999]
    assert curves.loc[8900].loc["test"].equals(orderbook.by_class(linear, TEST))
    figure = orderbook.plot_learning_curves(curves, tmp_path / "curves.png")
    assert figure.axes[2].lines[1].get_ydata()[-1] == curves.loc[(8900, "test", "up"), "f1_balanced"]
    figure = orderbook.plot_roc({"linear": linear}, TEST, tmp_path / "roc.png")
    assert [axis.get_title("left").split()[0] for axis in figure.axes] == ["down", "flat", "up"]
    assert (tmp_path / "roc.png").stat().st_size > 5000


def test_save_and_load(deep, tmp_path):
    deep.save(tmp_path / "book.zip")
    loaded = orderbook.load(tmp_path / "book.zip")
    assert repr(loaded) == repr(deep)
    assert loaded.probabilities(TEST).equals(deep.probabilities(TEST))
    with (
        zipfile.ZipFile(tmp_path / "later.zip", "w") as later,
        zipfile.ZipFile(tmp_path / "book.zip") as saved,
    ):
        later.writestr("tfstvae.json", json.dumps(json.loads(saved.read("tfstvae.json")) | {"format": 99}))
    with pytest.raises(ValueError, match="format 99"):
        orderbook.load(tmp_path / "later.zip")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda _: orderbook.DeepClassifier().fit(TRAIN[:12]), "Too few moves"),
        (lambda _: orderbook.DeepClassifier().fit(TRAIN.to_numpy()), "Expected a book"),
        (lambda _: orderbook.DeepClassifier().probabilities(TEST), "not fitted"),
        (lambda _: orderbook.DeepClassifier(dropout=1), "dropout must be"),
        (lambda _: orderbook.split(TEST[:50]), "too few"),
        (lambda fitted: fitted.probabilities(TEST[:, :1]), "fitted on 2"),
        (lambda fitted: orderbook.by_class(fitted, TEST[:1]), "no two mid prices"),
    ],
)
def test_mistakes_are_named(mistake, message, linear):
    with pytest.raises(ValueError, match=message):
        mistake(linear)
