# Kinds of forest, the first 100,000 cells (Blackard 1998).
_target_: brstudy.streams.public.Covertype
