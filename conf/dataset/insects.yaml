# Wingbeats of insects under gradual drift (Souza et al. 2020).
_target_: brstudy.streams.public.Insects
