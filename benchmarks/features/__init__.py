"""Each feature through each interface that offers it."""
