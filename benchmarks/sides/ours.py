"""pcgraph's side of the jobs that have rivals, through its public API.

A step and a query both end by reading a flag, so on a GPU they block as the clock needs.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import torch

from benchmarks.sides import harness
from benchmarks.sides.harness import Figures, Job
from benchmarks.sides.problem import Problem, States, fewest
from benchmarks.sides.product import set_precision
from pcgraph import Network, Result, Trainer, parse

_MOST_STEPS = 256


def network(job: Job, text: str) -> Network:
    return Network(parse(text), **_engine(job))


def _engine(job: Job) -> dict[str, str]:
    set_precision(job)
    return {"device": job.device, "products": job.products}


def _chain(job: Job) -> str:
    names = [f"h{number}" for number in range(len(job.hidden))]
    groups = ", ".join(f"{name}[{size}]" for name, size in zip(names, job.hidden, strict=True))
    text = f"sensory x[784], y[10]\nneurons {groups} (activation={job.activation})\n"
    path = " -> ".join(["x", *names, "y"]) + (f" (init={job.init})" if job.init else "")
    if not job.down:
        return text + path
    return f"{text}bidirectional {path}\nerror backward (precision={job.down})"


def _assembly(job: Job) -> str:
    return f"""
        sensory x[784], y[10] (activation=tanh)
        neurons pool[{job.pool}] (activation=tanh)
        assembly x, y, pool (init=0.01)
        error forward (precision=1)
    """


def _trainer(job: Job, net: Network, **settings: Any) -> Trainer:
    if job.rule != "zil":
        settings.update(steps=job.steps, step_size=job.step_size)
    return Trainer(net, rule=job.rule, lr=job.lr, **settings)


def _timed_training(
    job: Job, text: str, data: Iterable | None = None, **settings: Any
) -> tuple[Network, Figures]:
    put = partial(torch.as_tensor, device=job.device)
    batches = [({"x": put(x), "y": put(y)},) for x, y in data or harness.batches(job)]
    building, net = harness.clock(network, job, text)
    # The rivals' Adam: one constant rate for every weight.
    settings.update(optimizer="adam", eps=1e-8, schedule="constant", shortcut_lr_scale=1)
    trainer = _trainer(job, net, **settings)
    figures = harness.timed(trainer.step, batches)
    return net, figures | {"ready_s": building / 1e3 + figures["first_s"]}


def _test_score(job: Job, net: Network, count: int | None = None) -> Figures:
    x, classes = harness.held_out(job, count)
    return harness.score(net.infer({"x": x}, steps=0, read=["y"]).values["y"].cpu(), classes)


def chain(job: Job) -> Figures:
    net, figures = _timed_training(job, _chain(job))
    return figures | _test_score(job, net, job.tests)


def assembly(job: Job) -> Figures:
    net, figures = _timed_training(job, _assembly(job), start="zeros")
    x, classes = harness.held_out(job, job.tests)
    settings = {"start": "zeros", "solver": "gd", "steps": 100, "step_size": job.step_size}
    return figures | harness.score(net.infer({"x": x}, **settings).values["y"].cpu(), classes)


def vgg(job: Job) -> Figures:
    names = [f"c{number}" for number in range(len(job.channels))]
    shapes = ([16 >> n, 16 >> n, channels] for n, channels in enumerate(job.channels))
    text = f"""
        sensory x[32, 32, 3], y[10]
        neurons {", ".join(map("{}{}".format, names, shapes, strict=True))} (activation=gelu)
        x -> {" -> ".join(names)} (connect=conv, kernel=3, pool=max)
        {names[-1]} -> y
        error forward of y (loss=cross_entropy)
    """
    return _on_one_batch(job, text, *harness.images(job))


def _on_one_batch(job: Job, text: str, x: np.ndarray, y: np.ndarray) -> Figures:
    def loss(net: Network) -> float:
        guesses = net.infer({"x": x}, steps=0, read=["y"]).prediction("y")
        return harness.cross_entropy(guesses.cpu(), y)

    net, figures = _timed_training(job, text, [(x, y)] * job.batches)
    return figures | {"loss_fall": loss(network(job, text)) - loss(net)}


def transformer(job: Job) -> Figures:
    """FabricPC's blocks, of three errors each. Its positions are rotary, and these are learned."""
    rows, wide = f"[{job.context}, {job.width}]", f"[{job.context}, {job.hidden}]"
    text = f"""
        sensory x[{job.context}, {job.vocabulary}], y[{job.context}, {job.vocabulary}]
        neurons out0{rows} (activation=identity)
        x -> out0 (connect=embedding, init=1)
        out{job.depth} -> y (connect=pointwise, init={job.width**-0.5})
        error forward of y (loss=cross_entropy)
    """
    for n in range(1, job.depth + 1):
        text += f"""
            neurons read{n}{rows}, wide{n}{wide}, out{n}{rows} (activation=identity)
            out{n - 1} -> read{n} (connect=attention, heads={job.heads}, causal=true,
                norm=layer, init={job.init})
            read{n} -> wide{n} (connect=pointwise, norm=layer, init={job.init})
            wide{n} -> out{n} (connect=pointwise, init={job.init})
            residual out{n - 1} -> read{n} -> out{n}
            error forward of wide{n} (activation=gelu)
        """
    x, y = np.eye(job.vocabulary, dtype=np.float32)[np.array(harness.windows(job))]
    return _on_one_batch(job, text, x, y)


def launch(job: Job) -> Figures:
    net = network(job, _chain(job))
    trainer = _trainer(job, net, weight_decay=job.decay)
    trainer.begin(harness.batch_count(job))
    for x, y in harness.batches(job):
        trainer.step({"x": x, "y": y})
    return _test_score(job, net)


def _save_query(job: Job, net: Network, cue: dict, truth: tuple | None = None) -> Figures:
    """Save a query as a model for this side, and as plain arrays for the rivals."""
    groups, edges = net.topology.groups, net.topology.edges
    ends = [(edge.source, edge.target) for edge in edges]
    problem = Problem(
        {name: group.size for name, group in groups.items()},
        {name for name, group in groups.items() if group.activation == "tanh"},
        {pair: net.get_weight(*pair).numpy() for pair in ends},
        {target: net.get_bias(target).numpy() for _, target in ends},
        cue,
        truth,
    )
    problem.save(job.problem)
    net.save(f"{job.problem}.safetensors")
    zeros = {name: np.zeros((job.items, size)) for name, size in problem.split().sizes.items()}
    return {"energy": problem.energy(problem.joined(zeros))}


def prepare_assembly(job: Job) -> Figures:
    net, _ = _timed_training(job, _assembly(job), start="zeros")
    x, classes = harness.held_out(job, job.items)
    return _save_query(job, net, {"x": x}, ("y", classes))


def prepare_generator(job: Job) -> Figures:
    text = f"""
        sensory x[3072]
        neurons top[512] (activation=identity), hidden[512] (activation=tanh)
        top -> hidden -> x (init={0.5 / 512**0.5})
    """
    cue = np.random.default_rng(0).standard_normal((job.items, 1536), np.float32)
    return _save_query(job, network(job, text), {"x": cue})


def prepare_memory(job: Job) -> Figures:
    net = network(job, "sensory x[784]\nneurons pool[200] (activation=tanh)\nassembly x, pool")
    x = 2 * harness.pixels(harness.items(job, "train")[0][: job.items]) - 1
    Trainer(net, rule="cpc", steps=400).step({"x": x})
    return _save_query(job, net, {"x": x[:, :392]}, ("x", x))


def _querier(job: Job, problem: Problem) -> Callable[..., Result]:
    net = Network.load(f"{job.problem}.safetensors", **_engine(job))
    given, known = {}, {}
    for group, cue in problem.cue.items():
        hidden = problem.sizes[group] - cue.shape[1]
        given[group] = torch.from_numpy(np.pad(cue, ((0, 0), (0, hidden)))).to(job.device)
        if hidden:
            known[group] = torch.arange(problem.sizes[group]) < cue.shape[1]
    return lambda **settings: net.infer(given, known=known or None, start="zeros", **settings)


def _on_the_cpu(states: States) -> States:
    return {name: values.cpu() for name, values in states.items()}


def query(job: Job) -> Figures:
    """Gradient descent if the job has a step size, and else the default solver."""
    problem = Problem.load(job.problem)
    ask, settings = _querier(job, problem), {"steps": job.steps} if job.steps else {}
    if job.step_size:
        settings.update(solver="gd", step_size=job.step_size)
    return problem.measure(lambda: ask(**settings).values, job.repeats, _on_the_cpu)


def fewest_steps(job: Job) -> Figures:
    problem = Problem.load(job.problem)
    ask = _querier(job, problem)
    return {"steps": fewest(lambda n: problem.energy(ask(steps=n).values) <= job.goal, _MOST_STEPS)}


if __name__ == "__main__":
    harness.serve(
        chain,
        vgg,
        transformer,
        assembly,
        launch,
        query,
        fewest_steps,
        prepare_assembly,
        prepare_generator,
        prepare_memory,
    )
