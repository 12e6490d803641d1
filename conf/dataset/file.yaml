# Your own CSV, TSV, Parquet or ARFF file: set dataset.path and dataset.target.
_target_: brstudy.streams.files.stream.FileStream
path: null
target: null
