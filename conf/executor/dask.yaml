# A Dask cluster; without an address, one on loopback.
kind: dask
address: null
