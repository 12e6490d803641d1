"""How does a raw cell become a number? One fitted encoder, for studies and for service.

`values`, `times`, `vocabulary` and `columns` read cells, and `encoder` whole rows. `fitting` and
`targets` choose those columns for a file's `raw` table.
"""
