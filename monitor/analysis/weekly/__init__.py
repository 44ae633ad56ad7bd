"""What the weekly report says about a model. review.py puts the parts together."""
