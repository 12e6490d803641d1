# Median house prices in the US census of 1990 (DELVE).
_target_: brstudy.streams.public.House8L
