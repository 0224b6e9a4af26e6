"""Patches of the two photographs that come with scikit-learn, as a retina might pass them on."""

import numpy as np
from sklearn.datasets import load_sample_images


def whitened(image, cutoff):
    """Olshausen and Field's filter: it rises with the frequency, up to `cutoff` cycles a pixel."""
    frequency = np.hypot(*np.meshgrid(*map(np.fft.fftfreq, image.shape), indexing="ij"))
    gain = frequency * np.exp(-((frequency / cutoff) ** 4))
    return np.fft.ifft2(np.fft.fft2(image) * gain).real.astype(np.float32)


def patches(shape, cutoff, seed):
    """Returns a function that draws so many random patches. Their pixels have a variance of 1."""
    random = np.random.default_rng(seed)
    images = [whitened(photo.mean(2), cutoff)[8:-8, 8:-8] for photo in load_sample_images().images]
    images = np.stack([image / image.std() for image in images])
    windows = np.lib.stride_tricks.sliding_window_view(images, shape, axis=(1, 2))
    return lambda count: windows[*random.integers(windows.shape[:3], size=(count, 3)).T]
