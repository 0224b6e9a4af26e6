"""The energy of any topology in plain torch, with dense matrices. Autograd does the rest."""

from itertools import chain

import torch
from torch.nn import functional

ACTIVATIONS = {
    "identity": lambda x: x,
    "relu": torch.relu,
    "leaky_relu": functional.leaky_relu,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "gelu": functional.gelu,
    "hardtanh": functional.hardtanh,
}


class Reference:
    def __init__(self, circuit, precision=None):
        self.topology = topology = circuit.topology
        self.precisions = {
            key: (precision or {}).get(key[1], error.precision)
            for key, error in topology.errors.items()
        }
        self.masks = {
            edge: torch.from_numpy(topology.pattern(edge, circuit.seed).dense()).double()
            for edge in topology.edges
        }
        self.weights = {
            edge: circuit.get_weight(edge.source, edge.target, edge.error).double().requires_grad_()
            for edge in topology.edges
            if not edge.residual
        }
        self.biases = {
            key: circuit.get_bias(*key).double().requires_grad_()
            for key in topology.errors
            if circuit.bias(*key) is not None
        }

    def parameters(self):
        return list(chain(self.weights.values(), self.biases.values()))

    def mu(self, x, group, error):
        total = self.biases.get(
            (group, error), torch.zeros(self.topology.groups[group].size).double()
        )
        for edge, mask in self.masks.items():
            if (edge.target, edge.error) == (group, error):
                f = ACTIVATIONS[self.topology.groups[edge.source].activation]
                if edge.residual:
                    total = total + edge.scale * x[edge.source] @ mask.T
                else:
                    total = total + edge.scale * f(x[edge.source]) @ (self.weights[edge] * mask).T
        return total

    def energy(self, x):
        return sum(
            precision / 2 * ((x[group] - self.mu(x, group, error)) ** 2).sum(1)
            for (group, error), precision in self.precisions.items()
        )

    def moved(self, x, free, step_size):
        """One step. `free` has, for each group, 1 where a neuron may move."""
        x = {name: value.detach().requires_grad_() for name, value in x.items()}
        gradients = torch.autograd.grad(
            self.energy(x).sum(), list(x.values()), materialize_grads=True
        )
        return {
            name: (value - step_size * gradient * free[name]).detach()
            for (name, value), gradient in zip(x.items(), gradients, strict=True)
        }

    def assert_weights_of(self, circuit, **tolerance):
        for edge, weight in self.weights.items():
            found = circuit.get_weight(edge.source, edge.target, edge.error).double()
            torch.testing.assert_close(found, weight.detach(), **tolerance)
        for key, bias in self.biases.items():
            torch.testing.assert_close(circuit.get_bias(*key).double(), bias.detach(), **tolerance)


def random_values(topology, batch, seed=0, names=None):
    generator = torch.Generator().manual_seed(seed)
    return {
        name: torch.randn(
            batch, topology.groups[name].size, generator=generator, dtype=torch.float64
        )
        for name in names or topology.groups
    }


def with_random_biases(circuit):
    generator = torch.Generator().manual_seed(1)
    for bias in circuit.biases:
        bias.data.copy_(0.3 * torch.randn(len(bias), generator=generator))
    return circuit
