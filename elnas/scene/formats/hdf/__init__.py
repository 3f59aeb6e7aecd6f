"""HDF5, netCDF and xarray: named variables and their conventions."""
