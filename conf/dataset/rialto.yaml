# Colours of ten buildings, whose labels cycle (Losing et al. 2016).
_target_: brstudy.streams.public.Rialto
