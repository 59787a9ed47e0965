import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tfstvae.data import layout


@given(sites=st.integers(1, 60), seed=st.integers(0, 9))
def test_every_site_gets_a_cell_of_its_own(sites, seed):
    positions = np.random.default_rng(seed).integers(4, size=(sites, 2))  # Many coincide.
    cells = layout.assign_cells(positions)
    assert len(set(cells)) == sites
    assert cells.max() < np.prod(layout.grid_for(sites))


def test_a_shuffled_lattice_is_put_back_also_in_blocks(monkeypatch):
    order = np.random.default_rng(0).permutation(256)
    positions = np.stack(np.divmod(order, 16), 1) ** 2.0
    np.testing.assert_array_equal(layout.assign_cells(positions), order)
    monkeypatch.setattr(layout, "EXACT_SITES", 20)
    np.testing.assert_array_equal(layout.assign_cells(positions), order)
    assert len(set(layout.assign_cells(positions[:243]))) == 243


def test_correlated_sites_lie_close_without_positions():
    random, group = np.random.default_rng(0), np.arange(36) % 3
    signals = random.standard_normal((300, 3))[:, group] + 0.3 * random.standard_normal((300, 36))
    places = np.stack(np.divmod(layout.assign_cells(layout.positions_by_correlation(signals)), 6), 1)
    distances, same = np.linalg.norm(places[:, None] - places, axis=-1), group[:, None] == group
    assert distances[same].mean() < 0.6 * distances[~same].mean()


def test_the_first_neighbour_is_the_series_that_leads():
    signals = np.random.default_rng(0).standard_normal((400, 300))
    signals[1:, 290] = signals[:-1, 7]
    neighbours = layout.leading_neighbours(signals, 4)
    assert neighbours[290, 0] == 7
    assert (neighbours != np.arange(300)[:, None]).all()
    assert layout.leading_neighbours(signals[:, :1], 4).tolist() == [[0] * 4]
    assert layout.leading_neighbours(signals[:, :2], 4).tolist() == [[1] * 4, [0] * 4]
