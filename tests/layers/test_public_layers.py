import numpy as np
import pytest
from scipy.signal import correlate2d
from scipy.special import expit

from tfstvae.backend import keras
from tfstvae.layers import ConvGRUCell, ConvLSTMCell, StochasticLayer, random

pytestmark = pytest.mark.usefixtures("unoptimised_graphs")

RANDOM = np.random.default_rng(0)


def draw(*shape):
    return RANDOM.standard_normal(shape).astype("float32")


def convolve(layer, *maps):
    """An independent convolution of one example."""
    maps, (kernel, bias) = np.concatenate(maps, -1)[0], layer.get_weights()
    channels = [
        sum(correlate2d(maps[..., i], kernel[..., i, j], "same") for i in range(maps.shape[-1]))
        for j in range(len(bias))
    ]
    return (np.stack(channels, -1) + bias)[None]


def with_random_weights(layer, *shapes):
    layer.build(*shapes)
    layer.set_weights([0.3 * draw(*weight.shape) for weight in layer.weights])
    return layer


def test_gru_cell_follows_its_equations():
    x, h = draw(1, 4, 3, 2), draw(1, 4, 3, 5)
    cell = with_random_weights(ConvGRUCell(5), x.shape)
    update, reset = np.split(expit(convolve(cell.gates, x, h)), 2, -1)
    expected = update * h + (1 - update) * np.tanh(convolve(cell.candidate, x, reset * h))
    np.testing.assert_allclose(cell(x, [h])[0], expected, atol=1e-5)


def test_lstm_cell_follows_its_equations_with_peepholes():
    x, h, c = draw(1, 4, 3, 2), draw(1, 4, 3, 5), draw(1, 4, 3, 5)
    cell = with_random_weights(ConvLSTMCell(5), x.shape)
    i, f, g, o = np.split(convolve(cell.gates, x, h), 4, -1)
    peep = cell.peepholes.numpy()
    memory = expit(f + peep[1] * c) * c + expit(i + peep[0] * c) * np.tanh(g)
    _, states = cell(x, [h, c])
    np.testing.assert_allclose(states, [expit(o + peep[2] * memory) * np.tanh(memory), memory], atol=1e-5)


def test_shared_first_convolution_equals_a_noise_channel_on_every_layer():
    maps, noise = draw(1, 4, 3, 2), draw(1, 3, 4, 3, 2)
    layer = with_random_weights(StochasticLayer(2, filters=3, depth=2), maps.shape)
    whole = keras.layers.Conv2D(3, 3)
    whole.build((None, 4, 3, 3))
    kernel, bias = layer.convolutions[0].get_weights()
    whole.set_weights([np.concatenate([kernel, layer.first_noise.get_weights()[0]], 2), bias])
    loc, _ = layer.components(layer.trunk(maps), noise)
    for k in range(3):
        hidden = convolve(whole, maps, noise[:, k, ..., :1]).clip(0)
        hidden = convolve(layer.convolutions[1], hidden, noise[:, k, ..., 1:]).clip(0)
        np.testing.assert_allclose(loc[:, k], layer.head(hidden.reshape(1, -1))[:, :2], atol=1e-4)


@pytest.mark.parametrize("noise", ["channel", "vector"])
@pytest.mark.parametrize("distribution", ["gaussian", "bernoulli"])
def test_draws_differ_and_follow_the_seed(noise, distribution):
    layer, maps = (
        StochasticLayer(2, filters=4, noise=noise, noise_distribution=distribution),
        draw(2, 3, 3, 1),
    )
    seed = np.int32([1, 2])
    loc, scale = layer(maps, draws=6, seed=seed)
    assert loc.shape == scale.shape == (2, 6, 2)
    assert np.std(loc, 1).min() > 0
    np.testing.assert_array_equal(loc, layer(maps, draws=6, seed=seed)[0])
    assert not np.array_equal(layer(maps, draws=6)[0], layer(maps, draws=6)[0])
    assert (set(np.unique(layer.draw_noise((2,), 6, seed))) == {0, 1}) == (distribution == "bernoulli")


@pytest.mark.parametrize("cell", [ConvGRUCell, ConvLSTMCell])
def test_layers_train_and_save_inside_a_model_of_ones_own(cell, tmp_path):
    keras.utils.set_random_seed(0)
    frames = keras.Input((3, 4, 4, 1))
    step, start = cell(3), keras.layers.Conv2D(3, 1)(frames[:, 0])
    states = [start] * len(step.state_size)
    for time in (1, 2):
        hidden, states = step(frames[:, time], states)
    loc, _ = StochasticLayer(2, filters=2, semi_implicit=False)(hidden)
    model = keras.Model(frames, loc)
    model.compile(keras.optimizers.Adam(0.02), "mse")
    x = draw(8, 3, 4, 4, 1)
    losses = model.fit(x, np.ones((8, 1, 2)), epochs=10, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 2
    model.save(tmp_path / "own.keras")
    np.testing.assert_allclose(keras.saving.load_model(tmp_path / "own.keras")(x), model(x), atol=1e-6)


def test_a_rows_noise_depends_on_its_own_seed_alone():
    seeds = np.int32([[1, 2], [3, 4], [5, 6]])
    together = random.normal((3, 7), random.fold(seeds, 4))
    np.testing.assert_array_equal(together[1], random.normal((7,), random.fold(seeds[1], 4)))


def test_nested_folds_of_nearby_seeds_never_meet():
    level, seen = np.int32([[seed, 0] for seed in range(20)]), []
    for _ in range(4):
        seen.append(level)
        level = np.concatenate([random.fold(level, stream) for stream in range(6)])
    seen = np.concatenate([*seen, level])
    assert len(np.unique(seen, axis=0)) == len(seen)
