"""Dictionary learning: K-SVD, PK-SVD and sub-clustering K-SVD."""
