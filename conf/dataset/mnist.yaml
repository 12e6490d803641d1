# Handwritten digits (LeCun et al. 1998).
_target_: brstudy.streams.public.MNIST
