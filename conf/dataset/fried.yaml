# A fixed sample of Friedman's problem, without drift (Friedman 1991).
_target_: brstudy.streams.public.Fried
