"""Who gets a label, and what each labelled row therefore stands for.

chances.py gives each row of the `labelling` summary its chance of a label, with the help of
grid.py, within_days.py and unasked.py, and factors.py carries those over to the other summaries.
weighting.py joins them with corrections.py and reviews.py, into the sums that metrics are computed
from. description.py and sentences.py tell the reader.
"""
