"""Each suite is a function from a `Bench` to its tables."""

from benchmarks.suites.deep import deep
from benchmarks.suites.frames import frames
from benchmarks.suites.many import many
from benchmarks.suites.mnist import accuracy, launch
from benchmarks.suites.peers import peers, scaling
from benchmarks.suites.query import query
from benchmarks.suites.rest import latency, rest
from benchmarks.suites.sparse import sparse

_ALL = peers, scaling, accuracy, launch, query, many, sparse, deep, frames, latency, rest
SUITES = {suite.__name__: suite for suite in _ALL}
