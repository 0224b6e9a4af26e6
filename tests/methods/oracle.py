"""Each method in plain torch, from its definition. Autograd does the rest."""

import torch
from torch.nn import functional

import pcgraph
from pcgraph.topology import register_activation, register_edge, register_loss
from tests.engine.by_autograd import ACTIVATIONS, random_values, with_random_biases

EXACT = {"rtol": 1e-9, "atol": 1e-9}
FUNCTIONS = {**ACTIVATIONS, "silu": functional.silu}


def log_cosh(x, mu):
    return (x - mu).cosh().log()


def gated(weight, activity):
    return (activity @ weight[0].T) * (activity @ weight[1].T + 1).cos()


register_activation("silu", functional.silu, steepest=1.1)
register_loss("log_cosh", log_cosh)
register_edge("gated", gated, lambda source, target: (2, *target, *source))


def softmax(rows, group):
    """Along the group's last axis."""
    return rows.reshape(-1, *group.shape).softmax(-1).flatten(1)


def network(text, dtype=torch.float64, **keywords):
    return with_random_biases(pcgraph.Network(pcgraph.parse(text), dtype=dtype, **keywords))


def data(net, batch=3, seed=0, names=None):
    """Random values, which are probabilities where a loss needs that."""
    values = random_values(net.topology, batch, seed, names)
    for (name, _), error in net.topology.errors.items():
        if name in values and error.loss in ("cross_entropy", "bernoulli"):
            values[name] = softmax(values[name], net.topology.groups[name])
    return values


def convolved(edge, kernel, activity, source, target):
    """A transposed edge is found as the derivative of the convolution that runs the other way."""

    def down(rows, shape, pool):
        images = rows.reshape(len(rows), *shape[:2], -1).permute(0, 3, 1, 2)
        usual = [(length - 1) // 2 for length in kernel.shape[2:]]
        padding = usual if edge.padding is None else edge.padding
        images = functional.conv2d(images, kernel, None, edge.stride, padding)
        return (
            (pool(images, edge.pool_size) if edge.pool else images).permute(0, 2, 3, 1).flatten(1)
        )

    if source.shape[0] >= target.shape[0]:
        pool = functional.max_pool2d if edge.pool == "max" else functional.avg_pool2d
        return down(activity, source.shape, pool)
    fine = activity.new_zeros(len(activity), target.size, requires_grad=True)
    coarse = down(fine, target.shape, functional.avg_pool2d)
    return torch.autograd.grad(coarse, fine, activity, create_graph=True)[0]


class Oracle:
    def __init__(self, net):
        self.topology = topology = net.topology
        self.weights, self.masks = {}, {}
        for edge in topology.edges:
            if not edge.residual and edge not in topology.lenders:
                weight = net.get_weight(edge.source, edge.target, edge.error).double()
                self.weights[edge], self.masks[edge] = weight.requires_grad_(), weight != 0
        self.biases = {
            key: net.get_bias(*key).double().requires_grad_()
            for key in topology.errors
            if net.bias(*key) is not None
        }
        self.logs = {
            key: net.get_precision(*key).double().log().requires_grad_(error.learned)
            for key, error in topology.errors.items()
        }
        self.parameters = [*self.weights.values(), *self.biases.values()]
        self.parameters += [log for log in self.logs.values() if log.requires_grad]

    def weight(self, edge):
        if lender := self.topology.lenders.get(edge):
            return self.weight(lender) if edge.connect == "conv" else self.weight(lender).T
        return self.weights[edge] * self.masks[edge]

    def message(self, edge, x):
        if edge.residual:
            return x
        source, target = self.topology.groups[edge.source], self.topology.groups[edge.target]
        activity = FUNCTIONS[source.activation](x)
        ranks = x.argsort(1, descending=True).argsort(1)
        activity = activity * (ranks < round(source.top_k * source.size))
        if edge.connect == "conv":
            return convolved(edge, self.weight(edge), activity, source, target)
        if edge.connect == "gated":
            return gated(self.weight(edge), activity)
        return activity @ self.weight(edge).T

    def mu(self, x, group, name="forward"):
        error = self.topology.errors[group, name]
        total = self.biases.get((group, name), torch.zeros(1).double())
        for edge in self.topology.edges:
            if (edge.target, edge.error) == (group, name):
                total = total + edge.scale * self.message(edge, x[edge.source])
        if error.loss == "cross_entropy":
            return softmax(total, self.topology.groups[group])
        return FUNCTIONS["sigmoid" if error.loss == "bernoulli" else error.activation](total)

    def energies(self, x, known):
        energies = {}
        for (group, name), error in self.topology.errors.items():
            value, mu = x[group], self.mu(x, group, name)
            each = log_cosh(value, mu) if error.loss == "log_cosh" else (value - mu) ** 2 / 2
            if error.loss in ("cross_entropy", "bernoulli"):
                sides = [(value, mu), (1 - value, 1 - mu)][: 1 + (error.loss == "bernoulli")]
                divergence = sum(
                    functional.kl_div(q.log(), p.detach().abs(), reduction="none") - p + q
                    for p, q in sides
                )
                each = torch.where(torch.as_tensor(known.get(group, False)), divergence, each)
            energies[group, name] = (self.logs[group, name].exp() * each).sum(1)
        return energies

    def energy(self, x, known):
        return sum(self.energies(x, known).values())

    def moved(self, x, known, step_size):
        x = {name: value.detach().requires_grad_() for name, value in x.items()}
        total = self.energy(x, known).sum()
        gradients = torch.autograd.grad(total, list(x.values()), materialize_grads=True)
        return {
            name: value.where(
                torch.as_tensor(known.get(name, False)), value - step_size * g
            ).detach()
            for (name, value), g in zip(x.items(), gradients, strict=True)
        }

    def forward(self, given, errors=None):
        """The values of a chain whose groups are declared in order."""
        x = {}
        for name in self.topology.groups:
            x[name] = (
                given[name] if name in given else self.mu(x, name) + (errors or {}).get(name, 0)
            )
        return x

    def descend(self, loss, lr):
        gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        for parameter, gradient in zip(self.parameters, gradients, strict=True):
            parameter.data -= lr * gradient

    def learn(self, x, known, lr):
        normalisers = sum(log.sum() for log in self.logs.values()) / 2
        self.descend(self.energy(x, known).mean() - normalisers, lr)

    def assert_parameters_of(self, net, **tolerance):
        def close(found, expected):
            torch.testing.assert_close(found.double(), expected.detach(), **(tolerance or EXACT))

        for edge in (edge for edge in self.topology.edges if not edge.residual):
            close(net.get_weight(edge.source, edge.target, edge.error), self.weight(edge))
        for key, bias in self.biases.items():
            close(net.get_bias(*key), bias)
        for key, log in self.logs.items():
            close(net.get_precision(*key), log.exp())
