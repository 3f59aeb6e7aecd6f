"""Mahalanobis metric learning and the multiple-kernel SVM."""
