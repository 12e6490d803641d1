# Delays of US flights (Ikonomovska).
_target_: brstudy.streams.public.Airlines
