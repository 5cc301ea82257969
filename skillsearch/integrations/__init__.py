"""One module for each agent framework, each with an `install`."""
