"""The tuning that turns the published model into a smaller one for matching requests to skills.

An adapter is an .npz file. `layers` lists the layers to keep. A matrix's change is `NAME:B @ NAME:A`, and a norm's
change is the array `NAME`. training/ makes it.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from skillsearch._util.arrays import Array

ADAPTER = Path(__file__).with_name("adapter.npz")


def merge(adapter: Mapping[str, Array], name: str, published: Array) -> Array:
    """The tuned form of the weight `name`."""
    if published.ndim == 1:
        return published + adapter[name].astype(np.float32)
    return published + adapter[f"{name}:B"].astype(np.float32) @ adapter[f"{name}:A"].astype(np.float32)
