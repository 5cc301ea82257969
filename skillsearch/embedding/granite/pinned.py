"""Which model the default encoder is."""

MODEL = "ibm-granite/granite-embedding-97m-multilingual-r2"
REVISION = "d0638e6c9b1f30388df3fd3187951b547c422883"
DIGESTS = {
    "config.json": "de948b0bdc6f356afad7a84b276d8dd7e7fe10fb9add1bb5e610621c28e41ebc",
    "tokenizer.json": "4f2842d568e2724370aec203652a42ac783c7937f8347a1a2cc7506d71f1582f",
    "model.safetensors": "f3ea88b230492811046145513710e76b4cc8c2ad49e8708da0e7247e548903be",
}
SPIKY_LAYERS = (4, 9)  # the only ones where the plain 8-bit kernel lowers the cosine to the original
ADAPTER_DIGEST = "16a293b35b24d568"  # the start of the SHA-256 of adapter.npz
BUILD = 3  # raise it when the built files change, as they do with the adapter
VECTORS = 3  # raise it when the vectors change for another reason than the adapter
