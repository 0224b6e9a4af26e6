"""Rao and Ballard's end-stopping: do error neurons answer a short bar more than a long one?

usage: python end_stopping.py [SEED [BATCHES]]
In photographs edges go on, so the second level should predict a long bar better than a short one.
"""

import sys
from pathlib import Path

import numpy as np
from photographs import patches, whitened

import pcgraph

CUTOFF, LENGTHS = 0.2, np.arange(2, 27, 2)
BELL = np.exp(-((np.arange(16) - 7.5) ** 2) / (2 * 5**2))


def windows(images):
    """Three views of each 16 x 26 image, five pixels apart, that fade towards their borders."""
    starts = {"left": 0, "centre": 5, "right": 10}
    return {name: images[..., i : i + 16] * np.outer(BELL, BELL) for name, i in starts.items()}


def dark_bar(length):
    image = np.zeros((64, 64))
    image[30:34, 32 - length // 2 : 32 + length // 2] = -1
    return whitened(image, CUTOFF)[24:40, 19:45]


def fall(response):
    """Rao and Ballard's measure: how far the response to long bars lies below its peak."""
    return 1 - response[LENGTHS > 18].mean(0) / response.max(0)


def main(seed=0, batches=700):
    net = pcgraph.Network(pcgraph.load(Path(__file__).with_suffix(".pct")), seed=seed)
    trainer, draw = pcgraph.Trainer(net), patches((16, 26), CUTOFF, seed)
    for _ in range(batches):
        trainer.step(windows(draw(100)))

    bars = np.stack([*map(dark_bar, LENGTHS)])
    bars = windows(bars / bars[-1].std())  # the longest has the contrast of a photograph
    responses = {"with feedback": net.infer(bars).errors["b:forward"].abs().numpy()}
    with net.lesion("top"):
        responses["feedback lesioned"] = net.infer(bars).errors["b:forward"].abs().numpy()

    numbers = {"length": LENGTHS, **responses}
    with pcgraph.pictures.canvas("End-stopping", 8, 3.2, numbers) as picture:
        left, right = picture.subplots(1, 2)
        for name, response in responses.items():
            left.plot(LENGTHS, response.mean(1), label=name)
            print(
                f"{name}: {np.sum(fall(response) > 0.5)} of 32 error neurons are end-stopped, "
                f"and the mean error falls by {fall(response.mean(1)):.0%}"
            )
        left.set(xlabel="length of the bar, pixels", ylabel="mean size of the error", ylim=0)
        left.legend()
        right.hist([*map(fall, responses.values())], np.linspace(0, 1, 11))
        right.set(xlabel="fall from the peak to long bars", ylabel="error neurons")
    picture.save("end_stopping.png")
    return responses


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
