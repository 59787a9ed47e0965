import numpy as np

from tfstvae.backend import ops
from tfstvae.layers.neighbours import Exchange, Neighbours


def adapted(series=30):
    """Series 1 repeats series 0 a step later, and series 3 is series 2."""
    news = np.random.default_rng(0).standard_normal((2000, series)).astype("float32")
    news[1:, 1], news[:, 3] = news[:-1, 0], news[:, 2]
    neighbours = Neighbours(series)
    neighbours.adapt(news / np.linalg.norm(news, axis=0))
    return neighbours


def test_ties_say_who_leads():
    neighbours = adapted()
    assert neighbours.indices.numpy()[:4, 0].tolist() == [1, 0, 3, 2]
    expected = [[0, 0, 1, 0.7], [0, 1, 0, 0.7], [1, 0, 0, 1]]
    np.testing.assert_allclose(neighbours.ties.numpy()[:3, 0], expected, atol=0.08)


def test_a_change_outside_the_city_mean_reaches_only_those_whose_neighbour_it_is():
    neighbours, block = adapted(), Exchange("test", 6, 4, 6)
    features = np.random.default_rng(1).standard_normal((1, 30, 5, 6)).astype("float32")
    changed, city = features.copy(), np.float32(np.arange(30) != 7)[None, None] / 29
    changed[0, 7, 2] += 3
    before, after = (block.update(ops.convert_to_tensor(x), neighbours, city) for x in (features, changed))
    expected = np.zeros((30, 5), bool)
    expected[:, 2] = (neighbours.indices.numpy() == 7).any(1) | (np.arange(30) == 7)
    np.testing.assert_array_equal(np.abs(after - before).max(-1)[0] > 1e-6, expected)
