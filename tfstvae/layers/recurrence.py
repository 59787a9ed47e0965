"""The one variational recurrence: filtering frames that were seen, and generating new ones."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
from keras import ops, tree

from tfstvae.backend import Batch, Tensor, scan
from tfstvae.layers import random
from tfstvae.layers.observation import Observation, with_known
from tfstvae.layers.stochastic import StochasticLayer

States = list[list[Tensor]]
Gaussians = tuple[Tensor, Tensor]


class Inference(NamedTuple):
    """What the bounds need, by (window, time). Without a latent there is only the likelihood."""

    log_likelihood: Tensor
    z: Tensor | None = None
    posterior: Gaussians | None = None
    """The (window, time, component, latent) `loc` and `scale`. The first component drew `z`."""
    prior: Gaussians | None = None


def _merged(tensor: Tensor) -> Tensor:
    return ops.reshape(tensor, (-1, *tensor.shape[2:]))


def _time_first(tensor: Tensor) -> Tensor:
    return ops.swapaxes(tensor, 0, 1)


class Recurrence(keras.layers.Layer):
    """With state `H`, frame `X` and what is known ahead `c`, each step is

        z ~ q(z | X, H, c) while filtering, z ~ p(z | H, c) and X ~ p(X | z, H, c) while generating
        H <- cell(X, z, H)

    Only one posterior draw and the cell have to run step by step. The further draws, the prior and the
    likelihood run once for all steps.
    """

    def __init__(
        self,
        observation: Observation,
        cells: Sequence[keras.layers.Layer],
        posterior: StochasticLayer | None,
        prior: StochasticLayer | None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.observation, self.cells = observation, list(cells)
        self.posterior: Any = posterior
        self.prior: Any = prior
        self.built = True

    def build_for(self, notes: Batch) -> None:
        """Make the weights that the loops use, as none can be made inside one."""
        step = {name: notes[name][:, 0] for name in self._step_names(notes)}
        states = self._first_states(step["evidence"].shape[0])
        maps = self._no_maps(states)
        if self.posterior is not None:
            guess = step["guess"].shape if "guess" in step else None
            self.posterior.build(with_known(states[-1][0], step, step["evidence"]).shape, guess)
            self.prior.build(with_known(states[-1][0], step).shape)
            maps = self.observation.latent_maps(ops.zeros((maps.shape[0], self.posterior.latent)), step)
        self._advance(states, step["evidence"], maps)
        first = {name: note[:, :1] for name, note in notes.items() if len(note.shape) > 1}
        self.observation.log_likelihood(first, states[-1][0][:, None], maps[:, None])

    @staticmethod
    def _step_names(notes: Batch) -> list[str]:
        return [name for name in ("evidence", "known", "guess", "loadings", "rest") if name in notes]

    def _first_states(self, count: int) -> States:
        shape = (count, *self.observation.domain.site_map.grid)
        return [
            [ops.zeros((*shape, size), self.compute_dtype) for size in cell.state_size] for cell in self.cells
        ]

    @staticmethod
    def _no_maps(states: States) -> Tensor:
        return ops.zeros_like(states[0][0][..., :1])

    def _advance(self, states: States, evidence: Tensor, maps: Tensor) -> States:
        inputs, advanced = ops.concatenate([evidence, ops.cast(maps, evidence.dtype)], -1), []
        for cell, state in zip(self.cells, states, strict=True):
            inputs, state = cell(inputs, state)
            advanced.append(state)
        return advanced

    def _posterior(self, trunk: Sequence[Tensor], noise: Tensor, guess: Tensor | None) -> Gaussians:
        loc, scale = self.posterior.components(trunk, noise)
        if guess is None:
            return loc, scale
        mean, log_scale = ops.split(guess[:, None], 2, -1)
        return mean + ops.exp(log_scale) * loc, ops.exp(log_scale) * scale

    def _filter(self, notes: Batch, seed: Tensor) -> tuple[States, list[Tensor]]:
        """The last states and, by (window, time): `H`, latent maps, `z`, its Gaussian and its trunk."""
        windows, length = notes["evidence"].shape[:2]
        inputs = {name: notes[name] for name in self._step_names(notes)}
        dtypes = [self.compute_dtype] * 2
        if self.posterior is not None:
            inputs["mixing"] = self.posterior.draw_noise((windows, length), 1, random.fold(seed, 0))
            inputs["normal"] = random.normal((windows, length, self.posterior.latent), random.fold(seed, 1))
            dtypes += ["float32"] * 3 + [self.compute_dtype] * (
                1 + (self.posterior.noisy_maps and "guess" in notes)
            )

        def step(states: States, now: Batch) -> tuple[States, list[Tensor]]:
            hidden, maps, inferred = states[-1][0], self._no_maps(states), []
            if self.posterior is not None:
                trunk = self.posterior.trunk(with_known(hidden, now, now["evidence"]), now.get("guess"))
                loc, scale = self._posterior(trunk, now["mixing"], now.get("guess"))
                z = loc[:, 0] + scale[:, 0] * now["normal"]
                maps = ops.cast(self.observation.latent_maps(z, now), self.compute_dtype)
                inferred = [z, loc, scale, *trunk]
            return self._advance(states, now["evidence"], maps), [hidden, maps, *inferred]

        states, outputs = scan(
            step, self._first_states(windows), tree.map_structure(_time_first, inputs), dtypes
        )
        return states, [_time_first(output) for output in outputs]

    def infer(self, notes: Batch, seed: Tensor, posterior_draws: int, prior_draws: int) -> Inference:
        """Filter windows, with `posterior_draws` components beside the one that draws `z`."""
        _, (hidden, maps, *inferred) = self._filter(notes, random.fold(seed, 0))
        log_likelihood = self.observation.log_likelihood(notes, hidden, maps)
        if self.posterior is None:
            return Inference(log_likelihood)
        z, loc, scale, *trunk = inferred
        leading = z.shape[:2]

        def by_step(gaussians: Gaussians) -> Gaussians:
            return tree.map_structure(lambda part: ops.reshape(part, (*leading, *part.shape[1:])), gaussians)

        if self.posterior.semi_implicit:
            noise = _merged(self.posterior.draw_noise(leading, posterior_draws, random.fold(seed, 1)))
            guess = _merged(notes["guess"]) if "guess" in notes else None
            more_loc, more_scale = by_step(self._posterior([_merged(part) for part in trunk], noise, guess))
            loc, scale = ops.concatenate([loc, more_loc], 2), ops.concatenate([scale, more_scale], 2)
        noise = _merged(self.prior.draw_noise(leading, prior_draws, random.fold(seed, 2)))
        prior = self.prior.components(self.prior.trunk(_merged(with_known(hidden, notes))), noise)
        return Inference(log_likelihood, z, (loc, scale), by_step(prior))

    def generate(self, history: Batch | None, ahead: Batch, paths: int, seed: Tensor) -> Tensor:
        """(step, path, series) raw values. The paths share the states that `history`'s windows end in."""
        states = self._first_states(paths)
        if history is not None:
            filtered, _ = self._filter(history, random.fold(seed, 0))
            states = tree.map_structure(lambda state: ops.repeat(state, paths // state.shape[0], 0), filtered)

        def step(carry: tuple[States, Batch, Tensor], inputs: tuple[Batch, Tensor]) -> Any:
            (states, memory, seed), (now, steps_left) = carry, inputs
            now = {name: value[None] for name, value in now.items()}
            hidden, maps = states[-1][0], self._no_maps(states)
            if self.prior is not None:
                noise = self.prior.draw_noise((paths,), 1, random.fold(seed, 0))
                loc, scale = self.prior.components(self.prior.trunk(with_known(hidden, now)), noise)
                z = loc[:, 0] + scale[:, 0] * random.normal((paths, self.prior.latent), random.fold(seed, 1))
                maps = ops.cast(self.observation.latent_maps(z, now), self.compute_dtype)
            values, evidence, memory = self.observation.emit(now, hidden, maps, memory, random.fold(seed, 2))
            # The cell is half of a step's work, and nothing reads its last state.
            advanced = ops.cond(steps_left > 0, lambda: self._advance(states, evidence, maps), lambda: states)
            return (advanced, memory, random.fold(seed, 3)), [values]

        start = (states, self.observation.first_memory(paths), random.fold(seed, 1))
        countdown = ops.flip(ops.arange(ops.shape(tree.flatten(ahead)[0])[0], dtype="int32"), 0)
        return scan(step, start, (ahead, countdown))[1][0]
