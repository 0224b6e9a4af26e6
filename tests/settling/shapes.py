"""Small networks with cycles. Between them they have each kind of edge and of error."""

_GROUPS = "sensory x[6], y[3]\nneurons a[5], b[4] (activation=tanh)\n"
_TWO_WAY = f"{_GROUPS}bidirectional x -> a -> b -> y\nerror backward (precision=0.3)\n"
_LOOP = f"{_GROUPS}x -> a -> b -> y\nb -> a\nb -> x\ny -> a\n"

SHAPES = {
    "recurrent": f"{_GROUPS}x -> a -> b -> y\nrecurrent a, b",
    "assembly": f"{_GROUPS}assembly x, a, b, y",
    "two errors": _TWO_WAY,
    "sparse": f"{_GROUPS}assembly x, a, b, y (density=0.4, keep_sensory=false)",
    "tied": f"{_GROUPS}x -> a -> b -> y\nb -> a (tied=true, scale=0.7)\na -> x (tied=true)",
    "residual": (
        "sensory x[4], y[3]\nneurons a[4], b[4] (activation=tanh)\n"
        "x -> a -> b -> y\nresidual x -> b\nresidual b -> a (scale=0.3)\nb -> x"
    ),
    "conv": (
        "sensory x[4, 4, 2], y[3]\nneurons a[2, 2, 3], b[4] (activation=tanh)\n"
        "x -> a (connect=conv, pool=max)\na -> x (connect=conv, stride=2)\n"
        "a -> a (connect=conv, self_loops=true)\na -> b -> y\nb -> a"
    ),
    "probabilities": (
        f"{_LOOP}error forward of y (loss=cross_entropy)\nerror forward of x (loss=bernoulli)"
    ),
    "activated": f"{_LOOP}error forward of a (activation=tanh, precision=2)",
    "plug-in edge": f"{_GROUPS}x -> a -> b -> y\na -> x (connect=gated)\nrecurrent b",
    "plug-in loss": (
        f"{_TWO_WAY}error backward (loss=lopsided)\nerror forward of y (loss=log_cosh)"
    ),
}

# Wide enough for bfloat16 to be used, and for a stretch of `x`.
WIDE = """
sensory x[80], y[4]
neurons a[24], b[17] (activation=tanh)
bidirectional x -> a -> b -> y
error backward (precision=0.3)
recurrent a (density=0.3)
x -> b (density=0.2)
"""
