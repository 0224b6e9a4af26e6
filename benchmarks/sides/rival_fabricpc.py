"""FabricPC, tuned: it donates its buffers and drops the returned state, as its `train` does.

With `unrolled`, one-step solvers in a row replace the loop.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from fabricpc import initialize_params, setup_jax
from fabricpc.core.activations import ReLUActivation, TanhActivation
from fabricpc.core.inference import (
    InferenceSchedule,
    InferenceSGD,
    InferenceSGDNormClip,
    run_inference,
)
from fabricpc.core.initializers import XavierInitializer, ZerosInitializer
from fabricpc.core.topology import Edge
from fabricpc.core.types import NodeParams
from fabricpc.graph_assembly import TaskMap, graph
from fabricpc.graph_initialization import GlobalStateInit, initialize_graph_state
from fabricpc.models import create_deep_transformer
from fabricpc.nodes import IdentityNode, Linear
from fabricpc.nodes.base import NodeBase, SlotSpec
from fabricpc.training import make_train_step, pc_weight_gradients

from benchmarks.sides import harness, jax_tools
from benchmarks.sides.harness import Figures, Job
from benchmarks.sides.problem import Problem

setup_jax()
KEY = jax.random.PRNGKey(0)
_ACTIVATIONS = {"tanh": TanhActivation, "relu": ReLUActivation}


class Lateral(NodeBase):
    """Predicted from other groups and from its own other neurons: self-edges are refused."""

    get_slots = staticmethod(lambda: {"in": SlotSpec("in", True)})

    @staticmethod
    def initialize_params(key: Any, node_shape: Any, input_shapes: Any, *_: Any, **__: Any) -> Any:
        shapes = {**input_shapes, "self": node_shape}
        keys = dict(zip(shapes, jax.random.split(key, len(shapes)), strict=True))
        weights = {e: 0.01 * jax.random.normal(keys[e], shapes[e] + node_shape) for e in shapes}
        return NodeParams(weights, {"b": jnp.zeros(node_shape)})

    @staticmethod
    def predict(params: Any, inputs: Any, state: Any, node_info: Any) -> Any:
        own = jnp.tanh(state.z_latent) @ (
            params.weights["self"] * (1 - jnp.eye(node_info.shape[0]))
        )
        others = sum(jnp.tanh(z) @ params.weights[edge] for edge, z in inputs.items())
        return own + params.biases["b"] + others, None


def _solver(job: Job) -> Any:
    if job.unrolled:
        return InferenceSchedule(*[InferenceSGD(job.step_size, 1)] * job.steps)
    return InferenceSGD(job.step_size, job.steps)


def _chain(job: Job) -> Any:
    activation, init = _ACTIVATIONS[job.activation](), XavierInitializer()
    hidden = [Linear((n,), f"h{i}", activation, weight_init=init) for i, n in enumerate(job.hidden)]
    nodes = [IdentityNode((784,), "x"), *hidden, Linear((10,), "y", weight_init=init)]
    edges = [Edge(a, b.slot("in")) for a, b in pairwise(nodes)]
    return graph(nodes, edges, TaskMap(x=nodes[0], y=nodes[-1]), _solver(job))


def _assembly(job: Job, solver: Any) -> Any:
    nodes = [Lateral((n,), name) for name, n in {"x": 784, "y": 10, "pool": job.pool}.items()]
    edges = [Edge(a, b) for a in nodes for b in nodes if a is not b]
    start = GlobalStateInit(ZerosInitializer())
    return graph(nodes, edges, TaskMap(x="x", y="y"), solver, start, unroll=1)


def _cpc_step(job: Job, structure: Any, optimizer: Any) -> Callable:
    config = InferenceSGD(job.step_size).config

    def step(params: Any, moments: Any, clamps: Any, key: Any) -> Any:
        def body(_: int, carry: Any) -> Any:
            params, moments, state = carry
            gradients = pc_weight_gradients(params, state, structure, clamps)
            state = InferenceSGD.inference_step(params, state, clamps, structure, config)
            updates, moments = optimizer.update(gradients, moments, params)
            return optax.apply_updates(params, updates), moments, state

        state = initialize_graph_state(structure, job.batch, key, clamps, params=params)
        return jax.lax.fori_loop(0, job.steps, body, (params, moments, state))

    return step


class _Trainer:
    def __init__(self, job: Job, structure: Any, optimizer: Any) -> None:
        self.structure, self.params = structure, initialize_params(structure, KEY)
        self._moments = optimizer.init(self.params)
        cpc = job.rule == "cpc"
        step = (
            _cpc_step(job, structure, optimizer) if cpc else make_train_step(structure, optimizer)
        )

        def lean(params: Any, moments: Any, x: Any, y: Any) -> Any:
            x = x / 255 if x.dtype == np.uint8 else x
            return step(params, moments, {"x": x, "y": y}, KEY)[:2]

        self._step = jax.jit(lean, donate_argnums=(0, 1))

    def step(self, x: Any, y: Any) -> Any:
        self.params, self._moments = self._step(self.params, self._moments, x, y)
        return self.params

    def score(self, x: np.ndarray, classes: np.ndarray, relaxing: Any = None) -> Figures:
        """By a sweep, or by relaxing the graph `relaxing`."""

        @jax.jit
        def answer(params: Any, clamps: Any) -> Any:
            state = initialize_graph_state(self.structure, len(x), KEY, clamps, params=params)
            state = run_inference(params, state, clamps, relaxing) if relaxing else state
            return state.nodes["y"].z_latent

        return harness.score(answer(self.params, {"x": x}), classes)


def _timed_training(job: Job, build: Callable, relaxing: Any = None) -> Figures:
    batches = jax_tools.device_batches(job)
    building, trainer = harness.clock(lambda: _Trainer(job, build(job), optax.adam(job.lr)))
    figures = harness.timed(lambda x, y: jax.block_until_ready(trainer.step(x, y)), batches)
    figures["ready_s"] = building / 1e3 + figures["first_s"]
    return figures | trainer.score(*harness.held_out(job, job.tests), relaxing)


def chain(job: Job) -> Figures:
    return _timed_training(job, _chain)


def assembly(job: Job) -> Figures:
    relaxing = _assembly(job, InferenceSGD(job.step_size, 100))
    return _timed_training(job, lambda job: _assembly(job, _solver(job)), relaxing)


def transformer(job: Job) -> Figures:
    """Its own model and solver, as its example builds them."""
    solver = InferenceSGDNormClip(job.step_size, 1 if job.unrolled else job.steps, max_norm=5.0)
    sizes = job.depth, job.width, job.heads, job.hidden, job.context, job.vocabulary
    structure = create_deep_transformer(
        *sizes,
        InferenceSchedule(*[solver] * job.steps) if job.unrolled else solver,
        {"type": "normal", "std": job.init},
    )
    trainer, (x, y) = (
        _Trainer(job, structure, optax.adam(job.lr)),
        map(jnp.asarray, harness.windows(job)),
    )

    @jax.jit
    def guesses(params: Any) -> Any:
        state = initialize_graph_state(structure, job.batch, KEY, {"input_ids": x}, params=params)
        return state.nodes["logits"].z_mu

    truth = np.eye(job.vocabulary)[y]
    before = harness.cross_entropy(guesses(trainer.params), truth)
    figures = harness.timed(lambda: jax.block_until_ready(trainer.step(x, y)), [()] * job.batches)
    return figures | {"loss_fall": before - harness.cross_entropy(guesses(trainer.params), truth)}


def launch(job: Job) -> Figures:
    optimizer = jax_tools.prepare_launch(job)
    trainer = _Trainer(job, _chain(job), optimizer)
    for x, y in harness.batches(job, scale=np.asarray):  # the compiled step scales the bytes
        trainer.step(x, y)
    return trainer.score(*harness.held_out(job))


def query(job: Job) -> Figures:
    """Classification by the assembly of w5."""
    problem = Problem.load(job.problem)
    structure = _assembly(Job(pool=problem.sizes["pool"]), InferenceSGD(job.step_size, job.steps))
    params = initialize_params(structure, KEY)
    for (source, target), weight in problem.weights.items():
        edge = "self" if source == target else f"{source}->{target}:in"
        params.nodes[target].weights[edge] = jnp.asarray(weight.T)
        params.nodes[target].biases["b"] = jnp.asarray(problem.biases[target])

    @jax.jit
    def answer(params: Any, clamps: Any) -> Any:
        state = initialize_graph_state(structure, job.items, KEY, clamps)
        nodes = run_inference(params, state, clamps, structure).nodes
        return {name: node.z_latent for name, node in nodes.items() if name not in clamps}

    clamps = {"x": jnp.asarray(problem.cue["x"])}
    return problem.measure(
        lambda: jax.block_until_ready(answer(params, clamps)), job.repeats, problem.joined
    )


if __name__ == "__main__":
    harness.serve(chain, assembly, transformer, launch, query)
