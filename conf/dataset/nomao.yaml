# Whether two records describe one place (Candillier and Lemaire 2012).
_target_: brstudy.streams.public.Nomao
