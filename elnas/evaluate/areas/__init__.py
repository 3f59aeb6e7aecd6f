"""Areas and accuracy of a whole map, from a stratified random sample.

The design and the estimators are those of Olofsson et al. (2014), "Good practices for estimating
area and assessing accuracy of land change", Remote Sensing of Environment 148.
"""
