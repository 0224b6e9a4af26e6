"""Settling and settled IL in plain torch, from their definitions. Autograd does the rest."""

import torch

import pcgraph
from pcgraph.model.clamps import read_clamps
from tests.methods import oracle

GUESS_WEIGHT = 0.6
PLAIN = {"optimizer": "sgd", "lr": 0.5, "step_size": 0.1}


def network(text, order=None, **keywords):
    """With random biases and fills. Unless given, the order is that of the declarations."""
    groups = pcgraph.parse(text).groups.values()
    order = order or [group.name for group in groups if not group.sensory]
    options = f"settle=2, guess_weight={GUESS_WEIGHT}, settle_tolerance=1e9"
    options += f", order=[{', '.join(order)}]" if order else ""
    net = oracle.network(f"{text}\ntrain ({options})", **keywords)
    net.fill.copy_(torch.rand(len(net.fill), generator=torch.Generator().manual_seed(2)))
    return net


def sensory(net):
    return [name for name, group in net.topology.groups.items() if group.sensory]


def flags(values, share=0.5, seed=3):
    generator = torch.Generator().manual_seed(seed)
    return {name: torch.rand(x.shape, generator=generator) < share for name, x in values.items()}


def with_nan(values, known):
    return {n: x.where(known[n], torch.nan) if n in known else x for n, x in values.items()}


def learn(trainer, truth, known=None, shown=None, start=None, trace=False):
    """`Trainer.step`, with the masks and the start values given instead of drawn."""
    clamps, inputs = read_clamps(trainer.net, with_nan(truth, known or {}), known, start)
    inputs |= {("shown", name): mask.to(trainer.net.dtype) for name, mask in (shown or {}).items()}
    return trainer._learn(clamps._replace(hidden=frozenset(shown or ())), inputs, trace, None)


class Settling(oracle.Oracle):
    """`x` holds the values of this sweep, and `sent` what the groups sent after the one before."""

    def __init__(self, net):
        super().__init__(net)
        self.groups, self.sensory = self.topology.groups, sensory(net)
        self.order = list(self.topology.train.get("order", ()))
        self.fills = {name: fill.double() for name, fill in net.fills().items()}
        self.seed = net.seed

    def message(self, edge, x):
        if edge.residual:
            return x @ torch.from_numpy(self.topology.pattern(edge, self.seed).dense()).double().T
        return super().message(edge, x)

    def errors_of(self, group):
        return [key for key in self.topology.errors if key[0] == group]

    def edges_into(self, key):
        return [edge for edge in self.topology.edges if (edge.target, edge.error) == key]

    def leads_on(self, edge):
        earlier = self.order[: self.order.index(edge.target)] if edge.target in self.order else None
        return edge.source in (self.order if earlier is None else earlier)

    def predicted(self, key, x, sent, edges=None, *, errors_return=False):
        """With `errors_return`, the derivative passes through a closing edge to its source."""
        group, error = self.groups[key[0]], self.topology.errors[key]
        total = self.biases.get(key, 0) + torch.zeros_like(sent[group.name])
        for edge in self.edges_into(key) if edges is None else edges:
            message = self.message(edge, (x if self.leads_on(edge) else sent)[edge.source])
            if errors_return and not self.leads_on(edge):
                live = self.message(edge, x[edge.source])
                message = message + (live - live.detach())
            total = total + edge.scale * message
        if error.loss == "cross_entropy":
            return oracle.softmax(total, group)
        return oracle.FUNCTIONS["sigmoid" if error.loss == "bernoulli" else error.activation](total)

    def readout(self, name, x, sent):
        keys = self.errors_of(name)
        total = sum(self.logs[key].exp() * self.predicted(key, x, sent) for key in keys)
        return total / sum(self.logs[key].exp() for key in keys)

    def sweep(self, sent, given, shown):
        x = dict(sent)
        for name in self.order + self.sensory:
            if self.errors_of(name):
                x[name] = self.readout(name, x, sent)
            x[name] = _held(name, x[name], given, shown)
        return x

    def settle(self, sweeps, given, shown, start=None):
        """The values after that many sweeps, and what the last of them was sent."""
        batch, first = len(next(iter((given or start).values()))), self.fills | (start or {})
        sent = {
            name: torch.zeros(batch, group.size).double() + first.get(name, 0)
            for name, group in self.groups.items()
        }
        sent = {name: _held(name, x, given, shown) for name, x in sent.items()}
        for _ in range(sweeps - 1):
            sent = _detached(self.sweep(sent, given, shown))
            for name in filter(self.errors_of, self.sensory):
                guess = sent[name].clamp(*self.groups[name].range)
                if name != self.topology.label:  # an input of which nothing is shown sends no guess
                    seen = torch.as_tensor(shown.get(name, name in given)).expand_as(guess)
                    guess = guess.where(seen.any(1, keepdim=True), first[name])
                guess = first[name] + GUESS_WEIGHT * (guess - first[name])
                sent[name] = _held(name, guess, given, shown)
        return _detached(self.sweep(sent, given, shown)), sent

    def distance(self, key, x, prediction, *, clamped):
        loss = self.topology.errors[key].loss
        if clamped and loss in ("cross_entropy", "bernoulli"):
            sides = [(x, prediction), (1 - x, 1 - prediction)][: 1 + (loss == "bernoulli")]
            return sum(p.xlogy(p) - p * q.log() - p + q for p, q in sides)
        return PLUGINS.get(loss, lambda x, mu: (x - mu) ** 2 / 2)(x, prediction)

    def settled_il(self, trainer, truth, known=None, shown=None, start=None):
        """Take the trainer's next step. Returns the settled values, the relaxed ones, and E."""
        settings, feeds = trainer.settings, {edge.source for edge in self.topology.edges}
        known = {name: torch.as_tensor((known or {}).get(name, True)) for name in truth}
        answers = {n for n in self.topology.predicted if n == self.topology.label or n not in feeds}
        shown = {n: known[n] & (shown or {}).get(n, n not in answers) for n in truth}
        settled, sent = self.settle(trainer._sweeps(), truth, shown, start)
        latent = [name for name in self.order if name not in truth]
        left = {
            key: (settled[name] - self.predicted(key, settled, sent)).detach()
            for name in latent
            for key in self.errors_of(name)
        }

        def energy(x, **how):
            total = torch.zeros(1, dtype=torch.float64, requires_grad=True)
            for key in (key for key in self.topology.errors if key[0] in [*latent, *truth]):
                name, prediction = key[0], self.predicted(key, x, sent, **how)
                each = self.distance(
                    key, x[name] - left.get(key, 0), prediction, clamped=name in truth
                )
                each = each.where(known[name] & ~shown[name], 0) if name in truth else each
                total = total + (self.logs[key].exp() * each).sum(1)
            return total

        first = {name: _held(name, x, truth, known) for name, x in settled.items()}
        origin = self._origin if settings.solver == "epc" else lambda *_: 0

        def values(point):
            x = dict(first)
            for name in latent:
                x[name] = point[name] + origin(name, x, sent)
            return x

        point = {name: first[name] - origin(name, first, sent) for name in latent}
        for _ in range(settings.steps if latent else 0):
            point = {name: p.detach().requires_grad_() for name, p in point.items()}
            total = energy(values(point), errors_return=True).sum()
            gradients = torch.autograd.grad(total, list(point.values()), materialize_grads=True)
            steps = zip(point.items(), gradients, strict=True)
            point = {name: p - settings.step_size * g for (name, p), g in steps}
        end = _detached(values(point))
        final = energy(end)
        self.descend(final.mean(), settings.lr)
        return settled, end, final.detach()

    def _origin(self, name, x, sent):
        """epc moves `x - mu`, for the error with the most edges from groups that are set."""
        choices = {
            key: [e for e in self.edges_into(key) if self.leads_on(e) or e.source in self.sensory]
            for key in self.errors_of(name)
        }
        if not any(choices.values()):
            return 0
        key = max(choices, key=lambda key: len(choices[key]))
        return self.predicted(key, x, sent, choices[key])


def lopsided(x, mu):
    """Least at `x = mu`, where it is not 0."""
    return (x - mu).exp() - (x - mu)


PLUGINS = {"log_cosh": oracle.log_cosh, "lopsided": lopsided}
pcgraph.topology.register_loss("lopsided", lopsided)


def _held(name, free, given, shown):
    return (
        given[name].where(torch.as_tensor(shown.get(name, True)), free) if name in given else free
    )


def _detached(values):
    return {name: x.detach() for name, x in values.items()}


def assert_values(result, expected, **tolerance):
    for name, x in expected.items():
        found = result.values[name].flatten(1).double()
        torch.testing.assert_close(
            found, x, **(tolerance or oracle.EXACT), msg=lambda m, n=name: f"{n}: {m}"
        )
