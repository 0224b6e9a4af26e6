"""Olshausen and Field's sparse coding: oriented atoms from patches of photographs.

usage: python sparse_coding.py [SEED]
The control is the same network under a normal prior.
"""

import sys
from pathlib import Path

import numpy as np
from photographs import patches

import pcgraph


def orientation(atoms):
    """1 if all of an atom's power lies at one orientation, and 0 if it is spread evenly."""
    down, across = np.meshgrid(*[np.fft.fftfreq(32)] * 2, indexing="ij")
    power = abs(np.fft.fft2(atoms, (32, 32))) ** 2
    return abs((power * np.exp(2j * np.arctan2(down, across))).sum((1, 2))) / power.sum((1, 2))


def main(seed=0, batches=400, priors=("laplace", "cauchy", "normal")):
    found = {}
    for prior in priors:
        topology = pcgraph.load(Path(__file__).with_suffix(".pct"), params={"prior": prior})
        net, draw = pcgraph.Network(topology, seed=seed), patches((12, 12), 0.4, seed)
        trainer = pcgraph.Trainer(net)
        for _ in range(batches):
            trainer.step({"patch": draw(250)})
        result = net.infer({"patch": (fresh := draw(1000))})
        atoms = net.get_weight("code", "patch").T.reshape(-1, 12, 12).numpy()
        found[prior] = np.mean(orientation(atoms) > 0.5)
        print(
            f"{prior}: {found[prior]:.0%} of the atoms are oriented, "
            f"{(result.values['code'] == 0).float().mean():.0%} of the code is 0, and it explains "
            f"{1 - result.errors['patch:forward'].var() / fresh.var():.0%} of the variance"
        )
        pcgraph.pictures.receptive_fields(net, "code", "patch").save(f"atoms_{prior}.png")
    return found


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
