# New South Wales electricity prices (Harries 1999).
_target_: brstudy.streams.public.Electricity
