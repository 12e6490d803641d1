# The control of an F16's ailerons (Camacho).
_target_: brstudy.streams.public.Ailerons
