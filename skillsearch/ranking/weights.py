"""The ranker's weights. Written by `python -m benchmarks.fit`."""

ORDER: dict[str, dict[str, float]] = {
    "keyword": {
        "bm25f": 6.888,
        "passage": 1.988,
        "pairs": 0.745,
        "opening": 0.81,
        "unasked name": -0.497,
        "length": -0.831,
    },
    "hybrid": {
        "bm25f": 4.707,
        "passage": 2.05,
        "pairs": 0.518,
        "opening": 0.707,
        "unasked name": -0.24,
        "length": -0.568,
        "similarity": 1.448,
        "similarity, unowned words": 3.002,
    },
}
FIT: dict[str, dict[str, float]] = {
    "keyword": {
        "bias": -10.216,
        "word strength": 3.421,
        "best passage": 0.555,
        "coverage": 7.126,
        "word pairs": 2.058,
        "query length": 4.359,
        "body length": -0.95,
        "foreign letters": 2.041,
        "catalog size": -0.497,
    },
    "hybrid": {
        "bias": -5.918,
        "word strength": -0.571,
        "best passage": 1.73,
        "coverage": 5.174,
        "word pairs": 1.099,
        "query length": 1.109,
        "body length": -0.739,
        "foreign letters": 0.86,
        "catalog size": -0.669,
        "closeness": 1.652,
        "closest candidate": 2.201,
        "nearest small talk": -1.948,
    },
}
