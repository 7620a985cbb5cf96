"""A recurrent model as a Markov chain: its traces, its coverage, and what testing finds."""

from dlprio_core.traces import page

page.draw()
