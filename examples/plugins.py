"""An activation, a loss and a kind of edge of your own, named in a file."""

import torch

from pcgraph import parse, register_activation, register_edge, register_loss, run


def low_rank(weight, activity):
    x = activity.flatten(1)
    return x @ weight[: x.shape[1]] @ weight[x.shape[1] :].T


register_activation("silu", torch.nn.functional.silu, steepest=1.1)
register_loss("log_cosh", lambda x, mu: (x - mu).cosh().log())
register_edge("rank_32", low_rank, lambda source, target: (source[0] * source[1] + target[0], 32))

topology = parse("""
    sensory image[28, 28], label[10]
    neurons hidden[128] (activation=silu)
    image -> hidden (connect=rank_32, init=0.05)
    hidden -> label
    error forward of label (loss=log_cosh)
    train (lr=3e-3, epochs=6)
""")
print(f"accuracy {run(topology).metrics['classify']['accuracy']:.1%}")
