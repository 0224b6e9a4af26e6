"""Training a thinned assembly. One batch is repeated, so that its energy shows the learning."""

from statistics import median

from benchmarks.sides import harness
from benchmarks.sides.harness import Figures, Job
from pcgraph import Network, Trainer, parse


class _Training:
    def __init__(self, job: Job, backend: str = "auto") -> None:
        text = f"""
            sensory x[784], y[10]
            neurons pool[{job.neurons - 794}] (activation=tanh)
            assembly x, y, pool (density={job.density}, keep_sensory=false)
            error forward (precision=1)
        """
        net = Network(parse(text), backend=backend)
        self._trainer = Trainer(net, rule="il", steps=5, lr=1e-4)
        self._batch = dict(zip("xy", next(harness.batches(job)), strict=True))
        self._energies: list[float] = []

    def step(self) -> None:
        self._energies.append(float(self._trainer.step(self._batch).energy.mean()))

    def energy_left(self) -> float:
        return self._energies[-1] / self._energies[0]


def backends(job: Job) -> Figures:
    """The backends take turns batch by batch, so a drift in speed hits them alike."""
    runs = {backend: _Training(job, backend) for backend in job.backends}
    rounds = [
        {b: harness.clock(run.step)[0] for b, run in runs.items()} for _ in range(job.batches)
    ]
    return {
        "ms": {backend: median(times[backend] for times in rounds[1:]) for backend in runs},
        "energy_left": {backend: run.energy_left() for backend, run in runs.items()},
    }


def large(job: Job) -> Figures:
    building, run = harness.clock(_Training, job)
    figures = harness.timed(run.step, [()] * job.batches)
    return figures | {"build_s": building / 1e3, "energy_left": run.energy_left()}


if __name__ == "__main__":
    harness.serve(backends, large)
