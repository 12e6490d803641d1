# Bicycles rented in each hour (Fanaee-T and Gama 2013).
_target_: brstudy.streams.public.Bike
