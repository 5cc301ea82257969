"""The index of a service's skills, and how it is kept up to date.

Reading: `live` decides when to look for edits. `cache` scans the `providers` and opens the `manifest`, which gives a
`snapshot` of rows over one or two `segment` files. `vectors` embeds a snapshot's `documents`, and `watcher` serves
`watch=True`. Whatever happens in the background runs on a `worker`.

Writing, imported only when something has changed: `update` finds what to read, `parsing` reads it in batches, `terms`
counts their terms, and `builder` merges the batches into a segment.
"""
