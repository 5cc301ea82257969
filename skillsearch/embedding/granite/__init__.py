"""The default encoder: IBM Granite, tuned for skills and quantised, on ONNX Runtime.

`download` gets the published files, and `build` turns them and adapter.npz into one file in the cache, which holds the
`tokenizer`'s tables and the `graph`. `encoder` runs that file, and shares it among a process's services.
"""
