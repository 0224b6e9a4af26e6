import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from pcgraph.sklearn import PCClassifier, PCRegressor

SMALL = {"width": 16, "depth": 1, "train.lr": 0.05, "train.batch": 64}


@pytest.fixture(autouse=True)
def _without_generating_kernels(monkeypatch):
    """The checks fit many shapes, each for a moment."""
    monkeypatch.setenv("PCGRAPH_KERNELS", "torch")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("kind", [PCClassifier, PCRegressor])
def test_scikit_learns_own_checks(kind):
    check_estimator(kind("pcn", SMALL, epochs=30))


def test_an_answer_does_not_depend_on_its_batch():
    x, y = load_iris(return_X_y=True)
    model = PCClassifier("pcn", SMALL, epochs=3).fit(x, y)
    alone = [model.predict_proba(x[[row]])[0] for row in range(5)]
    assert model.predict_proba(x)[:5] == pytest.approx(np.array(alone), abs=1e-12)


def test_a_grid_search_over_a_pipeline_reaches_the_files_params():
    x, y = load_iris(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), PCClassifier("pcn", SMALL, epochs=40))
    grid = {"pcclassifier__params__train.lr": [0, 0.1]}
    search = GridSearchCV(pipeline, grid, cv=2).fit(x, y)
    assert search.best_estimator_[-1].network_.topology.train["lr"] == 0.1
    assert search.best_score_ > 0.8
