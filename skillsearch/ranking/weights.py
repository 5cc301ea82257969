"""The ranker's weights. Written by `python -m benchmarks.fit`."""

ORDER: dict[str, dict[str, float]] = {
    "keyword": {
        "bm25f": 6.963,
        "passage": 2.069,
        "pairs": 0.706,
        "opening": 0.784,
        "unasked name": -0.467,
        "length": -0.94,
    },
    "hybrid": {
        "bm25f": 4.895,
        "passage": 2.072,
        "pairs": 0.505,
        "opening": 0.63,
        "unasked name": -0.217,
        "length": -0.654,
        "similarity": 1.398,
        "similarity, unowned words": 2.937,
    },
}
FIT: dict[str, dict[str, float]] = {
    "keyword": {
        "bias": -10.253,
        "word strength": 3.517,
        "best passage": 0.437,
        "coverage": 7.396,
        "word pairs": 1.881,
        "query length": 4.406,
        "body length": -0.988,
        "other language": 2.651,
        "catalog size": -0.497,
    },
    "hybrid": {
        "bias": -6.011,
        "word strength": -0.531,
        "best passage": 1.701,
        "coverage": 5.263,
        "word pairs": 1.034,
        "query length": 1.177,
        "body length": -0.747,
        "other language": 0.956,
        "catalog size": -0.673,
        "closeness": 1.619,
        "closest candidate": 2.181,
        "nearest small talk": -1.917,
    },
}
