"""The ranker's weights. Written by `python -m benchmarks.fit`."""

ORDER: dict[str, dict[str, float]] = {
    "keyword": {
        "bm25f": 7.167,
        "passage": 1.817,
        "pairs": 0.729,
        "opening": 0.821,
        "unasked name": -0.511,
        "length": -0.82,
    },
    "hybrid": {
        "bm25f": 4.989,
        "passage": 1.874,
        "pairs": 0.482,
        "opening": 0.71,
        "unasked name": -0.261,
        "length": -0.559,
        "similarity": 1.408,
        "similarity, unowned words": 3.267,
    },
}
FIT: dict[str, dict[str, float]] = {
    "keyword": {
        "bias": -7.764,
        "head words": 1.288,
        "all words": 0.969,
        "coverage": 3.731,
        "query length": 1.86,
        "best passage": 2.842,
        "word pairs": 2.554,
        "catalog size": -0.37,
    },
    "hybrid": {
        "bias": -4.747,
        "head words": -0.336,
        "all words": -0.283,
        "coverage": 4.05,
        "query length": 0.165,
        "best passage": 2.611,
        "word pairs": 2.255,
        "catalog size": -0.402,
        "closeness": 2.93,
        "skill's closeness to anything": -2.213,
        "nearest small talk": -1.513,
        "all small talk": -0.165,
    },
}
