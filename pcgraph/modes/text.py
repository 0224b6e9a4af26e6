"""The modes of a network that was trained on a text.

predict scores each next character, beside counts of letters. generate continues a prompt.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from pcgraph.data.text import BLANK, Text, TextCodec, as_text, characters_of
from pcgraph.errors import DataError
from pcgraph.modes.items import Items
from pcgraph.modes.next_character import NextCharacter, of_the_truth, perplexity
from pcgraph.modes.outcome import Outcome, with_baseline
from pcgraph.modes.query import Query
from pcgraph.topology import Topology
from pcgraph.topology.options import count, number

_SAMPLING: dict[str, Any] = {"prompt": "", "length": 500, "temperature": 1.0, "samples": None}


def scored_text(query: Query, items: Items) -> Outcome:
    test, label = as_text(items.need_test()), NextCharacter(query).label
    tokens, scored = label.tokens(test.characters), np.zeros(len(test), bool)
    probability, guesses = _read_through(query, test, tokens)
    scored[items.scored] = True
    scored &= ~np.isnan(probability)
    metrics: dict[str, Any] = {"items": int(scored.sum())}
    if unseen := int(np.sum(tokens == BLANK)):
        metrics["unseen"] = unseen
    by_context, n_grams = np.zeros(0), {}
    if scored.any():
        trained = label.tokens(as_text(items.trained or test).characters)
        counted = _by_counting(trained, tokens, len(label.vocabulary))
        n_grams = {name: perplexity(each[scored]) for name, each in counted.items()}
        own = {
            "perplexity": perplexity(probability[scored]),
            "accuracy": float(np.mean(guesses[scored] == tokens[scored])),
            "n_gram_perplexity": n_grams,
        }
        metrics = with_baseline(own, {"perplexity": n_grams["bigram"]}) | metrics
        places = (np.flatnonzero(scored) - 1) % label.positions
        nats = np.bincount(places, -np.log(probability[scored]), label.positions)
        by_context = np.exp(
            nats / np.where(counts := np.bincount(places, None, len(nats)), counts, np.nan)
        )
    least = NextCharacter(query).source.positions - label.positions + 1
    return Outcome(
        {"predicted": np.array([*label.vocabulary, ""])[guesses], "probability": probability},
        metrics,
        lambda pictures, title: pictures.perplexity_by_context(title, least, by_context, n_grams),
    )


def following(query: Query, text: Text) -> Iterator[np.ndarray]:
    """In parts, `[character, vocabulary]`: the probabilities of what follows each character.

    The windows do not overlap in what they predict.
    """
    reader = NextCharacter(query)
    stride = reader.label.positions
    inputs = reader.source.windows(reader.label.tokens(text.characters))[::stride]
    for turn, start in enumerate(range(0, len(inputs), query.batch)):
        windows = inputs[start : start + query.batch]
        # So that even a short text is cut at every position.
        turns = 1 if turn else -(-(stride + 1) // len(windows))
        answer = reader.checked(windows, range(turn, turn + turns))
        yield answer.reshape(-1, answer.shape[-1])[: len(text) - start * stride]


def _read_through(query: Query, text: Text, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each character but the first, its probability and the likeliest token in its place."""
    truth, end = np.pad(tokens, (0, 1), constant_values=BLANK), 1
    probability = np.full(len(truth), np.nan, np.float32)
    guesses = np.full(len(truth), BLANK, np.int16)
    for answer in following(query, text):
        rows = slice(end, end := end + len(answer))
        probability[rows], guesses[rows] = of_the_truth(answer, truth[rows]), answer.argmax(axis=1)
    return probability[:-1], guesses[:-1]


def likeliest(query: Query, text: Text) -> np.ndarray:
    """The likeliest character after each."""
    tokens = np.concatenate([answer.argmax(axis=1) for answer in following(query, text)])
    return np.array([*NextCharacter(query).label.vocabulary])[tokens]


def _by_counting(trained: np.ndarray, tokens: np.ndarray, size: int) -> dict[str, np.ndarray]:
    """Each token's probability by how often it comes, and by how often after the one before.

    Each count starts from one more case, which the simpler estimate shares out.
    """

    def pairs(of: np.ndarray) -> np.ndarray:
        return np.where(of[1:] == BLANK, -1, (of[:-1].astype(np.int32) + 1) * size + of[1:])

    seen, asked = np.sort(pairs(trained)), pairs(tokens)
    letters = np.bincount(trained[trained != BLANK], minlength=size) + 1 / size
    unigram = (letters / letters.sum())[tokens]
    together = np.searchsorted(seen, asked, "right") - np.searchsorted(seen, asked)
    after = np.diff(np.searchsorted(seen, np.arange(size + 2) * size))[tokens[:-1] + 1]
    return {"unigram": unigram, "bigram": np.append(np.nan, (together + unigram[1:]) / (after + 1))}


def sampling(topology: Topology, label: TextCodec, seed: int, given: Mapping[str, Any]) -> Any:
    """The settings of `generate` on a text. It relaxes as `predict` does."""
    line = topology.modes.get("generate", {})
    task = {key: line.get(key, usual) for key, usual in (_SAMPLING | {"seed": seed}).items()}
    task |= {key: given[key] for key in task if given.get(key) is not None}
    _prompted(label, task["prompt"])
    count(task["length"], "length")
    count(task["samples"] or 1, "samples")
    number(0)(task["temperature"], "temperature")
    number(0, whole=True)(task["seed"], "seed")
    return task


def generated_text(query: Query) -> Outcome:
    texts = continued(query, [query.task["prompt"]])
    return Outcome({"texts": np.array(texts)}, {}, None, texts=texts)


def continued(query: Query, prompts: Sequence[str]) -> list[str]:
    """Each prompt with `length` more characters, `samples` times in a row."""
    reader, task = NextCharacter(query), query.task
    texts: list[str] = []
    samples, seed = task["samples"] or 1, task["seed"]
    for prompt in prompts:
        for first in range(0, samples, query.batch):
            numbers = range(len(texts), len(texts) + min(query.batch, samples - first))
            draws = [np.random.default_rng([seed, 4, n]).random(task["length"]) for n in numbers]
            tokens = _sampled(reader, _prompted(reader.label, prompt), np.array(draws), task)
            texts += [prompt + "".join(reader.label.vocabulary[n] for n in row) for row in tokens]
    return texts


def _sampled(
    reader: NextCharacter, prompt: np.ndarray, draws: np.ndarray, task: Mapping[str, Any]
) -> np.ndarray:
    """A token for each of the uniform `draws`, `[sample, length]`."""
    tokens = np.pad(np.tile(prompt, (len(draws), 1)), [(0, 0), (0, draws.shape[1])])
    for end, draw in enumerate(draws.T, len(prompt)):
        recent = tokens[:, max(end - reader.source.positions, 0) : end]
        item = max(recent.shape[1] - reader.label.positions, 0)
        rows = reader.probabilities(reader.source.windows(recent)[:, item])
        logs = np.log(rows[:, recent.shape[1] - 1 - item], dtype=np.float64)
        with np.errstate(over="ignore"):  # a temperature of 0 leaves only the likeliest
            logs = (logs - logs.max(axis=1, keepdims=True)) / max(task["temperature"], 1e-300)
        sums = np.exp(logs).cumsum(axis=1)
        tokens[:, end] = (sums > draw[:, None] * sums[:, -1:]).argmax(axis=1)
    return tokens[:, len(prompt) :]


def _prompted(label: TextCodec, prompt: Any) -> np.ndarray:
    """Without a prompt, a text begins as a line does."""
    if not isinstance(prompt, str):
        raise DataError(f"a prompt must be a string, not {type(prompt).__name__}")
    characters = characters_of(
        prompt or ("\n" if "\n" in label.vocabulary else label.vocabulary[0])
    )
    tokens = label.tokens(characters)
    if strangers := ", ".join(map(repr, dict.fromkeys(characters[tokens == BLANK].tolist()))):
        raise DataError(f"the prompt has characters that the training text lacks: {strangers}")
    return tokens
