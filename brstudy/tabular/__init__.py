"""How does a raw cell become a number? One fitted encoder, for studies and for service.

`columns` and `clock` read cells, and `encoder` whole rows. `fitting`, `clock_fitting`, `ids` and
`targets` choose those columns for a file's `raw` table.
"""
