"""How does a raw cell become a number? One fitted encoder serves studies and saved models.

`columns` and `clock` read single cells, and `encoder` reads whole rows. `fitting`, `clock_fitting`,
`part_fitting`, `ids` and `targets` decide how each column of a file's `raw` table is read.
"""
