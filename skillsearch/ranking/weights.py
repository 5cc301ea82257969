"""The ranker's weights. Written by `python -m benchmarks.fit`."""

ORDER: dict[str, dict[str, float]] = {
    "keyword": {
        "bm25f": 6.891,
        "passage": 1.987,
        "pairs": 0.745,
        "opening": 0.809,
        "unasked name": -0.497,
        "length": -0.832,
    },
    "hybrid": {
        "bm25f": 4.711,
        "passage": 2.049,
        "pairs": 0.518,
        "opening": 0.705,
        "unasked name": -0.24,
        "length": -0.568,
        "similarity": 1.445,
        "similarity, unowned words": 3.01,
    },
}
FIT: dict[str, dict[str, float]] = {
    "keyword": {
        "bias": -10.243,
        "word strength": 3.536,
        "best passage": 0.411,
        "coverage": 7.338,
        "word pairs": 1.963,
        "query length": 4.382,
        "body length": -0.969,
        "foreign letters": 2.066,
        "catalog size": -0.49,
    },
    "hybrid": {
        "bias": -5.911,
        "word strength": -0.512,
        "best passage": 1.667,
        "coverage": 5.209,
        "word pairs": 1.079,
        "query length": 1.117,
        "body length": -0.745,
        "foreign letters": 0.861,
        "catalog size": -0.664,
        "closeness": 1.639,
        "closest candidate": 2.188,
        "nearest small talk": -1.932,
    },
}
