# Sorted poker hands (Cattral and Oppacher 2007).
_target_: brstudy.streams.public.Poker
