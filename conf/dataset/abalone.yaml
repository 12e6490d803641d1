# The rings of abalones (Nash et al. 1994), with 800 repeated rows as in the papers.
_target_: brstudy.streams.public.Abalone
