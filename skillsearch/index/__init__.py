"""The index of a service's skills, and how it is kept up to date.

Reading: `live` decides when to look for edits, `cache` opens the `manifest`, and that gives a `snapshot` of rows over
one or two `segment` files. `vectors` embeds a snapshot's `documents`, and `watcher` serves `watch=True`.
`guard` stands in for a provider that fails.

Writing, imported only when something has changed: `update` finds what to read, `parsing` reads it in batches, `terms`
counts their terms, and `builder` merges the batches into a segment.
"""
