"""What both rivals take from JAX and Optax."""

import jax
import jax.numpy as jnp
import optax

from benchmarks.sides import harness
from benchmarks.sides.harness import Job


def device_batches(job: Job) -> list[tuple[jax.Array, jax.Array]]:
    return [(jnp.asarray(x), jnp.asarray(y)) for x, y in harness.batches(job)]


def prepare_launch(job: Job) -> optax.GradientTransformation:
    """Turn on the compilation cache, and return AdamW on pcgraph's one-cycle schedule."""
    jax.config.update("jax_compilation_cache_dir", f"{job.data}/jax-cache")
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    total = harness.batch_count(job)
    rate = optax.warmup_cosine_decay_schedule(job.lr / 25, job.lr, round(0.15 * total), total)
    return optax.adamw(rate, eps=1e-14, weight_decay=job.decay)
