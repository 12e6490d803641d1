# The control of an F16's elevators (Camacho).
_target_: brstudy.streams.public.Elevators
