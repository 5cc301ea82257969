"""From a message and an index to scored matches.

`request` reads the message, and `ranker` ranks the skills for it. Then `search`, or `offer` within a `conversation`,
decides which of them to return as `matches`.
"""
