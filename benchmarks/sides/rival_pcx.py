"""pcx, tuned: it donates its buffers, and a query predicts from clamped sources only once.

With `unrolled`, the steps of training are a Python loop under `jit`, as in its tutorial.
"""

from collections.abc import Callable
from functools import cache, partial
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pcx as px
import pcx.functional as pxf
import pcx.nn as pxnn
import pcx.predictive_coding as pxc
import pcx.utils as pxu

from benchmarks.sides import harness, jax_tools
from benchmarks.sides.harness import Figures, Job
from benchmarks.sides.problem import Problem, fewest

px.RKG.seed(0)
_BATCHED = pxu.M(pxc.VodeParam | pxc.VodeParam.Cache).to((None, 0))
_ACTIVATIONS = {"tanh": jnp.tanh, "relu": jax.nn.relu}
# Two energies are the same within this share, or within its square of the energy at the start.
# Without that, rounding would decide between two solvers that have both converged.
_SAME = 1e-4
_LEAST_POWER = -20


class Chain(pxc.EnergyModule):
    """With `job.down`, each layer also has an error for a prediction from above.

    With `job.late`, predictions are `W f(x) + b` as in pcgraph, in place of `f(Wx + b)`.
    """

    def __init__(self, job: Job) -> None:
        super().__init__()
        pairs = list(pairwise([784, *job.hidden, 10]))
        self.f, self.precision = px.static(_ACTIVATIONS[job.activation]), px.static(job.down)
        self.late = px.static(getattr(job, "late", False))
        self.layers = [pxnn.Linear(a, b) for a, b in pairs]
        self.down = [pxnn.Linear(b, a) for a, b in pairs if job.down]
        self.vodes = [pxc.Vode() for _ in pairs]
        self.vodes[-1].h.frozen = True
        self.pixels = pxc.VodeParam.Cache()

    def __call__(self, x: Any, y: Any) -> Any:
        self.pixels["x"] = x
        for vode, layer in zip(self.vodes[:-1], self.layers, strict=False):
            x = self.f(vode(layer(x))) if self.late.get() else vode(self.f(layer(x)))
        self.vodes[-1](self.layers[-1](x))
        if y is not None:
            self.vodes[-1].set("h", y)
        return self.vodes[-1].get("u")

    def energy(self) -> Any:
        z, total = [self.pixels["x"], *(vode.get("h") for vode in self.vodes)], super().energy()
        for i, layer in enumerate(self.down):
            prediction = self.f(layer(z[i + 1])) if i else layer(z[1])
            total += 0.5 * self.precision.get() * ((z[i] - prediction) ** 2).sum()
        return total


class Vgg(pxc.EnergyModule):
    def __init__(self, job: Job) -> None:
        super().__init__()
        self.layers = [pxnn.Conv2d(a, b, 3, padding=1) for a, b in pairwise([3, *job.channels])]
        self.layers.append(pxnn.Linear(job.channels[-1] * (32 >> len(job.channels)) ** 2, 10))
        self.pool = pxnn.MaxPool2d(2, 2)
        self.vodes = [*(pxc.Vode() for _ in job.channels), pxc.Vode(pxc.ce_energy)]
        self.vodes[-1].h.frozen = True

    def __call__(self, x: Any, y: Any) -> Any:
        for vode, layer in zip(self.vodes[:-1], self.layers, strict=False):
            x = jax.nn.gelu(vode(self.pool(layer(x))))
        self.vodes[-1](self.layers[-1](x.ravel()))
        if y is not None:
            self.vodes[-1].set("h", y)
        return self.vodes[-1].get("u")


class Graph(pxc.EnergyModule):
    """The energy of a split `Problem`. Its input is the cue, and what that alone predicts."""

    def __init__(self, problem: Problem) -> None:
        super().__init__()
        self.sizes = px.static(tuple(item for item in problem.sizes.items()))
        self.squashed = px.static(frozenset(problem.squashed))
        self.weights = {e: px.Param(jnp.asarray(w.T)) for e, w in problem.weights.items()}
        self.free = {name: pxc.VodeParam() for name in problem.sizes if name not in problem.cue}
        self.cache = pxc.VodeParam.Cache()

    def predict(self, base: dict, sources: dict) -> dict:
        total = dict(base)
        for (source, target), weight in self.weights.items():
            if source in sources:
                x = jnp.tanh(sources[source]) if source in self.squashed.get() else sources[source]
                total[target] = total[target] + x @ weight.get()
        return total

    def __call__(self, x: Any, _: Any) -> None:
        if self.status == pxc.STATUS.INIT:
            for name, state in self.free.items():
                state.set(jnp.zeros(dict(self.sizes.get())[name]))
        self.cache["x"] = x

    def energy(self) -> Any:
        cue, base = self.cache["x"]
        free = {name: state.get() for name, state in self.free.items()}
        states, predictions = cue | free, self.predict(base, free)
        return 0.5 * sum(((states[name] - mu) ** 2).sum() for name, mu in predictions.items())


@pxf.vmap(_BATCHED, in_axes=(0, 0), out_axes=0)
def _forward(x: Any, y: Any, *, model: Any) -> Any:
    return model(x, y)


@pxf.vmap(_BATCHED, in_axes=(0,), out_axes=None, axis_name="batch")
def _energy(x: Any, *, model: Any) -> Any:
    model(x, None)
    return jax.lax.psum(model.energy(), "batch")


def _gradient(mask: Any, x: Any, model: Any) -> Any:
    with pxu.step(model, clear_params=pxc.VodeParam.Cache):
        return pxf.value_and_grad(mask.to([False, True]))(_energy)(x, model=model)[1]["model"]


def _start(x: Any, y: Any, model: Any) -> Any:
    with pxu.step(model, (pxc.STATUS.INIT, pxc.STATUS.NONE), clear_params=pxc.VodeParam.Cache):
        return _forward(x, y, model=model)


def _relax(x: Any, y: Any, model: Any, step_size: Any, steps: int, unrolled: bool) -> None:
    def free() -> Any:
        return pxu.M_hasnot(pxc.VodeParam, frozen=True)

    def body(_: Any, *, model: Any, descent: Any) -> Any:
        descent.step(model, _gradient(free(), x, model))
        return (), None

    _start(x, y, model)
    descent = pxu.Optim(lambda: optax.sgd(step_size), free()(model))
    if unrolled:
        for _ in range(steps):
            body(None, model=model, descent=descent)
    else:
        pxf.scan(body, length=steps)(model=model, descent=descent)


def _trainer(job: Job, optimizer: Any) -> tuple[Any, Callable]:
    model = Vgg(job) if job.kind == "vgg" else Chain(job)
    learning = pxu.Optim(lambda: optimizer, pxu.M(pxnn.LayerParam)(model))

    @pxf.jit(donate_argnames=("model", "learning"))
    def step(x: Any, y: Any, *, model: Any, learning: Any) -> None:
        x = x / 255 if x.dtype == np.uint8 else x
        _relax(x, y, model, job.step_size, job.steps, job.unrolled)
        learning.step(model, _gradient(pxu.M(pxnn.LayerParam), x, model), scale_by=1 / len(x))

    def train(x: Any, y: Any) -> jax.Array:
        step(x, y, model=model, learning=learning)
        model.clear_params(pxc.VodeParam)  # or the second batch would compile again
        return model.layers[0].nn.weight.get()

    return model, train


@pxf.jit()
def _sweep(x: Any, *, model: Any) -> Any:
    return _start(x, None, model)


def _swept(job: Job, model: Chain, count: int | None = None) -> Figures:
    x, classes = harness.held_out(job, count)
    return harness.score(_sweep(x, model=model), classes)


def chain(job: Job) -> Figures:
    batches = jax_tools.device_batches(job)
    building, (model, train) = harness.clock(_trainer, job, optax.adam(job.lr))
    figures = harness.timed(lambda x, y: train(x, y).block_until_ready(), batches)
    figures["ready_s"] = building / 1e3 + figures["first_s"]
    return figures | _swept(job, model, job.tests)


def vgg(job: Job) -> Figures:
    images, labels = harness.images(job)
    x, y = jnp.asarray(images.transpose(0, 3, 1, 2)), jnp.asarray(labels)
    model, train = _trainer(job, optax.adam(job.lr))

    def loss() -> float:
        guesses = jax.nn.softmax(_sweep(x, model=model))
        model.clear_params(pxc.VodeParam)
        return harness.cross_entropy(guesses, labels)

    first = loss()
    figures = harness.timed(lambda: train(x, y).block_until_ready(), [()] * job.batches)
    return figures | {"loss_fall": first - loss()}


def launch(job: Job) -> Figures:
    model, train = _trainer(job, jax_tools.prepare_launch(job))
    for x, y in harness.batches(job, scale=np.asarray):  # the compiled step scales the bytes
        train(x, y)
    return _swept(job, model)


def _asker(job: Job, problem: Problem, steps: int) -> Callable[[float], dict]:
    split = problem.split()
    model, cue, biases = Graph(split), *jax.tree.map(jnp.asarray, (split.cue, split.biases))

    @pxf.jit()
    def relax(cue: dict, biases: dict, step_size: float, *, model: Graph) -> dict:
        base = {name: jnp.tile(bias, (job.items, 1)) for name, bias in biases.items()}
        _relax((cue, model.predict(base, cue)), None, model, step_size, steps, False)
        return {name: state.get() for name, state in model.free.items()}

    def ask(step_size: float) -> dict:
        model.clear_params(pxc.VodeParam)
        return jax.block_until_ready(relax(cue, biases, step_size, model=model))

    return ask


def query(job: Job) -> Figures:
    problem = Problem.load(job.problem)
    ask = _asker(job, problem, job.steps)
    return problem.measure(lambda: ask(job.step_size), job.repeats, problem.joined)


def tune(job: Job) -> Figures:
    """The best step size for the job's steps, and the quickest way to the energy that it gives."""
    problem = Problem.load(job.problem)
    asker = cache(lambda steps: _asker(job, problem, steps))

    @cache
    def energy(steps: int, power: float) -> float:
        return problem.energy(problem.joined(asker(steps)(2.0**power)))

    def best_power(steps: int) -> float:
        """On a grid of powers of 2, and then on finer ones around the best."""
        at, best = partial(energy, steps), 0.0
        while best > _LEAST_POWER and (at(best) > job.energy or at(best - 1) < at(best)):
            best -= 1
        for spacing in (1 / 2, 1 / 4, 1 / 8):
            best = min((best, best - spacing, best + spacing), key=at)
        return best

    def way(power: float) -> tuple[int, float]:
        return fewest(lambda steps: energy(steps, power) <= goal, job.steps + 1), power

    power = best_power(job.steps)
    goal = energy(job.steps, power) * (1 + _SAME) + job.energy * _SAME**2
    early = way(power)
    if early[0] < 0.9 * job.steps:  # it had converged, so many step sizes tied
        early = min(early, way(best_power(max(1, early[0] // 2))))
    stopping = {"steps": early[0], "step_size": 2.0 ** early[1]}
    return {"step_size": 2.0**power, "goal": goal, "stopping": stopping}


if __name__ == "__main__":
    harness.serve(chain, vgg, launch, query, tune)
