"""Data only: the catalogue of real corpora, and the material of the synthetic one."""
