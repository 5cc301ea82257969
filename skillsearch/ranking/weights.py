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
        "bias": -10.132,
        "word strength": 4.607,
        "coverage": 5.691,
        "query length": 3.702,
        "best passage": 0.561,
        "word pairs": 2.298,
        "foreign letters": 1.828,
        "catalog size": -0.563,
    },
    "hybrid": {
        "bias": -2.728,
        "word strength": 0.321,
        "coverage": 4.574,
        "query length": 0.591,
        "best passage": 1.895,
        "word pairs": 1.846,
        "foreign letters": 1.661,
        "catalog size": -0.801,
        "closeness": 1.563,
        "closest candidate": 2.284,
        "skill's closeness to anything": -2.177,
        "nearest small talk": -2.33,
    },
}
