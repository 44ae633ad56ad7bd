"""Who gets a label, and what each labelled row therefore stands for.

chances.py gives each row its chance of a label, with the help of grid.py, within_days.py and
unasked.py. corrections.py says which labels may still be overturned. weighting.py turns both into
the sums that metrics are computed from. description.py and sentences.py tell the reader.
"""
