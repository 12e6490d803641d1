# Any River dataset or generator: dataset=river.datasets.Phishing, or set dataset.source.
_target_: brstudy.streams.river.river_stream
