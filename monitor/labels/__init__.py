"""The one account of what a model's labels say, for figures, detectors, estimates and backtests.

Its rule is that what it cannot tell makes a figure wait, and never becomes a weight.

Which labels have come:

- delays.py has how long labels take.
- delivery.py finds the stretches in which a feed lost labels, with the help of triangle.py and
  losses.py.
- contradictions.py finds labels that the config says there cannot be.
- corrections.py says how many young labels may yet be overturned, and reviews.py how many are due.

Who gets a label, on final days:

- chances.py gives each row its chance of a label, with the help of grid.py, propensity.py,
  within_days.py and unasked.py.
- factors.py carries those chances to every summary, and weighting.py makes of them the sums that
  figures are computed from. That is inverse probability weighting.
- weights.py gives the same weights by day, for the detectors.

Who gets a label, on days that are too young for that:

- coverage.py compares each day's reviews with the usual ones by score, and review_mix.py by segment
  and stratum.

as_of.py applies all of this to a count cube, which is what the detectors and estimates read.
"""
