"""Hide a fifth of a table's cells, and fill them by pcgraph and by scikit-learn's imputers.

usage: python -m benchmarks.imputing TABLE... [--seeds N]
A table is a file, or a data set that comes with scikit-learn, such as wine.
"""

import argparse
import json
import logging
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer

import pcgraph
from pcgraph import data


def read(name: str) -> pd.DataFrame:
    if not Path(name).is_file():
        return getattr(datasets, f"load_{name}")(as_frame=True).data.astype(float)
    table = data.read(name)
    kept = [column for column in table.fields if not table.columns[column].left_out]
    frame = pd.DataFrame({column: table.fields[column] for column in kept}).replace("", np.nan)
    return frame.astype(dict.fromkeys(frame.select_dtypes("number"), float))


def by_pcgraph(frame: pd.DataFrame, seed: int) -> pd.DataFrame:
    items = data.as_dataset(frame, numbers=list(frame.select_dtypes("number")))
    shapes = data.Encoding.fit(items, pcgraph.load("table").groups.values()).shapes
    net = pcgraph.Network(pcgraph.load("table", shapes=shapes), seed=seed)
    pcgraph.Trainer(net).fit(items)
    return net.impute(frame)


def with_indicators(frame: pd.DataFrame, imputer) -> pd.DataFrame:
    """On standardised numbers, and a column of 0 and 1 for each word."""
    numbers = frame.select_dtypes("number")
    mean, deviation = numbers.mean(), numbers.std().replace(0, 1)
    words = {
        name: pd.get_dummies(frame[name], prefix=name, dtype=float).mask(frame[name].isna(), axis=0)
        for name in frame.columns.difference(numbers.columns)
    }
    matrix = pd.concat([(numbers - mean) / deviation, *words.values()], axis=1)
    filled = pd.DataFrame(imputer.fit_transform(matrix), columns=matrix.columns)
    chosen = {
        name: filled[own.columns].idxmax(axis=1).str.removeprefix(f"{name}_")
        for name, own in words.items()
    }
    return (filled[numbers.columns] * deviation + mean).assign(**chosen)


def with_codes(frame: pd.DataFrame, imputer) -> pd.DataFrame:
    """With a number for each word. IterativeImputer needs that: it would predict each of a
    word's indicators from the others, which are missing with it."""
    words = {
        name: frame[name].astype("category").cat for name in frame.select_dtypes(exclude=float)
    }
    codes = {name: own.codes.where(own.codes >= 0) for name, own in words.items()}
    filled = with_indicators(frame.assign(**codes), imputer)
    for name, own in words.items():
        filled[name] = own.categories[filled[name].round().clip(0, own.codes.max()).astype(int)]
    return filled


def scores(filled: pd.DataFrame, truth: pd.DataFrame, hidden: pd.DataFrame) -> dict:
    numbers = truth.select_dtypes("number").columns
    misses = (filled[numbers] - truth[numbers]) / truth[numbers].std().replace(0, np.nan)
    found = {"nrmse": np.nanmean(misses.to_numpy()[hidden[numbers].to_numpy()] ** 2) ** 0.5}
    if len(words := truth.columns.difference(numbers)):
        found["accuracy"] = (
            (filled[words] == truth[words]).to_numpy()[hidden[words].to_numpy()].mean()
        )
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+")
    parser.add_argument("--seeds", type=int, default=3)
    asked = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    for name in asked.tables:
        truth, found = read(name), {}
        for seed in range(asked.seeds):
            hidden = truth.notna() & (np.random.default_rng(seed).random(truth.shape) < 0.2)
            frame = truth.mask(hidden)
            answers = {"mean": with_indicators(frame, SimpleImputer())}
            for rival in KNNImputer(), IterativeImputer(random_state=seed):
                for coding in with_indicators, with_codes:
                    answers[f"{type(rival).__name__} {coding.__name__}"] = coding(frame, rival)
                    if frame.select_dtypes(exclude=float).empty:
                        break
            for method, filled in (answers | {"pcgraph": by_pcgraph(frame, seed)}).items():
                for metric, value in scores(filled, truth, hidden).items():
                    found.setdefault(f"{metric}, {method}", []).append(round(float(value), 3))
        print(json.dumps({"table": Path(name).name} | found), flush=True)


if __name__ == "__main__":
    main()
