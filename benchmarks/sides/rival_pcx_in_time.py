"""pcx in the suite `frames`. It donates its buffers, and predicts from the past only once."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
import pcx as px
import pcx.functional as pxf
import pcx.nn as pxnn
import pcx.predictive_coding as pxc
import pcx.utils as pxu

from benchmarks.sides import harness, waves
from benchmarks.sides.harness import Figures, Job


class Temporal(pxc.EnergyModule):
    """It works on whole batches, which spares it the cost of `vmap`."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.weights = [pxnn.LayerParam(jnp.asarray(w.T)) for w in waves.weights(job)]
        self.biases = [pxnn.LayerParam(jnp.zeros(size)) for size in (job.width, job.size)]
        self.z = pxc.VodeParam(jnp.zeros((job.batch, job.width)))

    def predict(self, edge: int, source: Any) -> Any:
        return jnp.tanh(source) @ self.weights[edge].get() + self.biases[edge].get()


def _energy(x: Any, prior: Any, *, model: Temporal) -> Any:
    z = model.z.get()
    return 0.5 * (((z - prior) ** 2).sum() + ((x - model.predict(1, z)) ** 2).sum())


def _energy_from_past(x: Any, before: Any, *, model: Temporal) -> Any:
    return _energy(x, model.predict(0, before), model=model)


def _gradient(kind: type, energy: Callable, *arguments: Any, model: Temporal) -> Any:
    mask = pxu.M(kind).to([False, True])
    return pxf.value_and_grad(mask)(energy)(*arguments, model=model)[1]["model"]


def _stepper(job: Job, learns: bool) -> tuple[Callable, dict[str, Any]]:
    """A function of one frame, and its keywords."""
    model = Temporal(job)
    learning = pxu.Optim(lambda: optax.adam(job.lr), pxu.M(pxnn.LayerParam)(model))

    def step(x: Any, *, model: Temporal, learning: Any = None) -> Any:
        before = model.z.get()
        prior = model.predict(0, before)
        model.z.set(prior)

        def descend(_: Any, *, model: Temporal) -> Any:
            gradient = _gradient(pxc.VodeParam, _energy, x, prior, model=model)
            model.z.set(model.z.get() - job.step_size * gradient.z.get())
            return (), None

        pxf.scan(descend, length=job.steps)(model=model)
        answer = model.predict(1, model.z.get())
        if learning is not None:
            gradient = _gradient(pxnn.LayerParam, _energy_from_past, x, before, model=model)
            learning.step(model, gradient, scale_by=1 / job.batch)
        return answer

    return step, {"model": model} | ({"learning": learning} if learns else {})


def _frame_by_frame(job: Job, learns: bool) -> Figures:
    step, keywords = _stepper(job, learns)
    compiled, answer = pxf.jit(donate_argnames=tuple(keywords))(step), {}
    frames = [jnp.asarray(frame) for frame in waves.frames(job)]

    def take(frame: Any) -> None:
        answer["x"] = compiled(frame, **keywords).block_until_ready()

    figures = harness.timed(take, zip(frames))
    return figures | {"loss": float(((answer["x"] - frames[-1]) ** 2).mean())}


def streaming(job: Job) -> Figures:
    return _frame_by_frame(job, learns=False)


def training(job: Job) -> Figures:
    return _frame_by_frame(job, learns=True)


def fitting(job: Job) -> Figures:
    """A whole epoch is one compiled loop."""
    step, keywords = _stepper(job, learns=True)

    def body(x: Any, **own: Any) -> Any:
        step(x, **own)
        return (), None

    @pxf.jit(donate_argnames=tuple(keywords))
    def epoch(frames: Any, *, model: Temporal, learning: Any) -> Any:
        pxf.scan(body, xs=frames)(model=model, learning=learning)
        return model.z.get() + 0

    frames = jnp.asarray(waves.frames(job))
    figures = harness.timed(lambda: jax.block_until_ready(epoch(frames, **keywords)), [()] * 2)
    return {"ms": figures["ms"] / job.frames}


if __name__ == "__main__":
    px.RKG.seed(0)
    harness.serve(streaming, training, fitting)
