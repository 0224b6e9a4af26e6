"""Each suite is a function from a `Bench` to its tables."""

from benchmarks.suites.deep import deep
from benchmarks.suites.mnist import accuracy, launch
from benchmarks.suites.peers import peers
from benchmarks.suites.query import query
from benchmarks.suites.rest import latency, rest
from benchmarks.suites.sparse import sparse

SUITES = {f.__name__: f for f in (peers, accuracy, launch, query, sparse, deep, latency, rest)}
