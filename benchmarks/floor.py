"""A job's floor is the least time it could take: its products alone, at the machine's best rate."""

from itertools import pairwise

from benchmarks.bench import Spec
from benchmarks.sides.problem import Problem


def _relaxing(sources: int, targets: int, steps: int, *, gram: bool = False) -> int:
    """Multiplications for one sample, to predict from free sources and send the errors back.

    With `gram`, the target is clamped or feeds nothing, so one product with W'W does both.
    """
    direct = 2 * sources * targets * steps
    return min(direct, sources * sources * steps + 2 * sources * targets) if gram else direct


def training_flops(job: Spec) -> int:
    steps = job["steps"]
    if job["kind"] == "assembly":  # from zeros, the first step has nothing to predict from
        pool, neurons = job["pool"], 794 + job["pool"]
        return (
            2
            * job["batch"]
            * (neurons * 2 * 794 + _relaxing(pool, neurons, steps) + pool * neurons)
        )
    if job["kind"] == "vgg":  # 3 x 3 kernels, on images whose side halves with each layer
        layers = enumerate(pairwise([3, *job["channels"]]))
        image, *inner = (9 * a * b * (32 >> n) ** 2 for n, (a, b) in layers)
        return 2 * job["batch"] * (2 * image + (2 + 2 * steps) * sum(inner))
    if job["kind"] == "transformer":  # on states, an error takes a step for each edge of its way
        width, count = job["width"], 2 * job["vocabulary"] * job["width"]
        attention = 4 * width * width + width * job["context"]  # a causal one needs half its scores
        block = [width * job["hidden"]] * 2 + [attention]
        for hops, products in enumerate([job["vocabulary"] * width, *block * job["depth"]]):
            count += 2 * products * (1 + max(steps - hops, 0))
        return 2 * job["batch"] * job["context"] * count
    first, *others = pairs = list(pairwise([784, *job["hidden"], 10]))
    weights = sum(a * b for a, b in pairs)
    if job["rule"] == "cpc":  # the weights move, so each step predicts anew and takes a gradient
        return 2 * job["batch"] * steps * (2 * weights + sum(a * b for a, b in others))
    count = 2 * weights + sum(_relaxing(a, b, steps) for a, b in others)
    if job["down"]:
        count += 2 * weights + _relaxing(first[1], 784, steps, gram=True)
        count += sum(_relaxing(b, a, steps) for a, b in others[:-1])
    return 2 * job["batch"] * count


def query_flops(problem: Problem, items: int, steps: int) -> int:
    split = problem.split()
    feeding = {source for source, _ in split.weights} - split.cue.keys()
    count = sum(w.size for (source, _), w in split.weights.items() if source in split.cue)
    for target in split.biases:
        sources = sum(
            split.sizes[source] for source in feeding if (source, target) in split.weights
        )
        count += _relaxing(sources, split.sizes[target], steps, gram=target not in feeding)
    return 2 * items * count
