"""Editors and notebooks read signatures, which evaluates their annotations."""

import inspect

import pytest

import pcgraph


@pytest.mark.parametrize("module", [pcgraph, pcgraph.data, pcgraph.pictures])
def test_public_signatures_can_be_read(module):
    named = [getattr(module, name) for name in module.__all__]
    methods = [
        member
        for each in filter(inspect.isclass, named)
        for name, member in inspect.getmembers(each)
        if not name.startswith("_")
    ]
    functions = [f for f in named + methods if inspect.isfunction(f) or inspect.ismethod(f)]
    assert [inspect.signature(function) for function in functions]
