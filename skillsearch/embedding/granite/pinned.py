"""Which model the default encoder is, and how it reads a text."""

from pathlib import Path

MODEL = "ibm-granite/granite-embedding-97m-multilingual-r2"
REVISION = "d0638e6c9b1f30388df3fd3187951b547c422883"
DIGESTS = {
    "config.json": "de948b0bdc6f356afad7a84b276d8dd7e7fe10fb9add1bb5e610621c28e41ebc",
    "tokenizer.json": "4f2842d568e2724370aec203652a42ac783c7937f8347a1a2cc7506d71f1582f",
    "model.safetensors": "f3ea88b230492811046145513710e76b4cc8c2ad49e8708da0e7247e548903be",
}
ADAPTER = Path(__file__).with_name("adapter.npz")
ADAPTER_DIGEST = "16a293b35b24d568"  # the start of its SHA-256
# By layer, the feed-forward neurons whose activations are up to 100 times the others'. They stay in float32.
OUTLIERS = {4: [1381], 9: [932, 862, 1160, 242, 1348, 538]}

DOCUMENT_TOKENS = 96
QUERY_TOKENS = 64
QUERY_PROMPT = "Task: "
FIXED_PROMPT = "Task"  # the part whose states barely depend on the query. The colon's do.

BUILD = 5  # raise it when the built file changes, as it does with the adapter
VECTORS = 3  # raise it when the vectors change for a reason that the values above do not show
