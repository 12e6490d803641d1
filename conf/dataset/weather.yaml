# Daily rain in Bellevue, Nebraska (Elwell and Polikar 2011).
_target_: brstudy.streams.public.Weather
