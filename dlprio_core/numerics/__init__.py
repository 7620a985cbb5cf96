"""Probes, kernels and neighbour searches: arrays in, arrays out."""
